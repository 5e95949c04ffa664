// Waits once for each reason, for 100 ms, in a function named for that reason. With "storm", two threads hand
// a token back and forth for a while, and print how long each of their two kinds of wait took in all.
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SITE __attribute__((noinline)) void
#define CHECK(condition) \
  if (!(condition)) abort()

enum { kMicroseconds = 100000, kPage = 4096 };
static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static sem_t asked, ready;
static int pipe_ends[2], client, server, faults;
static volatile char* page;
static char byte;

SITE waits_for_lock(void) { CHECK(pthread_rwlock_rdlock(&table_lock) == 0); }
SITE waits_for_condition(void) { CHECK(sem_wait(&ready) == 0); }
SITE waits_for_pipe(void) { CHECK(read(pipe_ends[0], &byte, 1) == 1); }
SITE waits_for_network(void) { CHECK(recv(server, &byte, 1, 0) == 1); }
SITE waits_for_page_fault(void) { byte = *page; }
SITE waits_for_sleep(void) { CHECK(usleep(kMicroseconds) == 0); }
SITE waits_for_poll(void) { CHECK(poll(NULL, 0, kMicroseconds / 1000) == 0); }
SITE waits_for_child(void) { CHECK(wait(NULL) > 0); }

SITE ends_lock(void) { CHECK(pthread_rwlock_unlock(&table_lock) == 0); }
SITE ends_condition(void) { CHECK(sem_post(&ready) == 0); }
SITE ends_pipe(void) { CHECK(write(pipe_ends[1], "x", 1) == 1); }
SITE ends_network(void) { CHECK(send(client, "x", 1, 0) == 1); }
SITE ends_page_fault(void) {
  struct uffdio_zeropage zeros = {.range = {(unsigned long)page, kPage}};
  ioctl(faults, UFFDIO_ZEROPAGE, &zeros);
  __asm__ volatile("");
}

static void* ends_waits(void* unused) {
  void (*steps[])(void) = {ends_lock, ends_condition, ends_pipe, ends_network, ends_page_fault};
  pthread_rwlock_wrlock(&table_lock);
  sem_post(&ready);
  for (int i = 0; i < 5; i++) {
    sem_wait(&asked);
    usleep(kMicroseconds);
    steps[i]();
  }
  return unused;
}

static void connect_over_loopback(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  client = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(bind(listener, (void*)&address, size) == 0 && listen(listener, 1) == 0);
  CHECK(getsockname(listener, (void*)&address, &size) == 0 && connect(client, (void*)&address, size) == 0);
  server = accept(listener, NULL, NULL);
}

static int can_hold_up_page_faults(void) {
  page = mmap(NULL, kPage, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
  struct uffdio_api api = {.api = UFFD_API};
  struct uffdio_register range = {.range = {(unsigned long)page, kPage},
                                  .mode = UFFDIO_REGISTER_MODE_MISSING};
  return ioctl(faults, UFFDIO_API, &api) == 0 && ioctl(faults, UFFDIO_REGISTER, &range) == 0;
}

static long nanoseconds(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1000000000L + time.tv_nsec;
}

static long time_off_cpu(void) { return nanoseconds(CLOCK_MONOTONIC) - nanoseconds(CLOCK_THREAD_CPUTIME_ID); }

SITE waits_briefly(void) { CHECK(sem_wait(&ready) == 0); }
SITE waits_longer(void) { CHECK(sem_wait(&ready) == 0 && byte == 0); }

static void* answers(void* unused) {
  for (int round = 0;; round++) {
    sem_wait(&asked);
    const long until = nanoseconds(CLOCK_MONOTONIC) + (round % 4 == 0 ? 300000 : 50000);
    while (nanoseconds(CLOCK_MONOTONIC) < until) continue;
    sem_post(&ready);
  }
  return unused;
}

static void storm(void) {
  enum { kRounds = 24000 };
  long waited[2] = {0, 0};
  for (int round = 0; round < kRounds; round++) {
    const long before = time_off_cpu();
    sem_post(&asked);
    (round % 4 == 0 ? waits_longer : waits_briefly)();
    waited[round % 4 == 0] += time_off_cpu() - before;
  }
  printf("%ld %ld %d\n", waited[0], waited[1], kRounds);
}

int main(int argc, char** argv) {
  (void)argv;
  pthread_t other;
  CHECK(pipe(pipe_ends) == 0 && sem_init(&asked, 0, 0) == 0 && sem_init(&ready, 0, 0) == 0);
  CHECK(pthread_create(&other, NULL, argc > 1 ? answers : ends_waits, NULL) == 0);
  if (argc > 1) {
    storm();
    return 0;
  }
  connect_over_loopback();
  if (can_hold_up_page_faults()) puts("page_fault");
  sem_wait(&ready);
  void (*steps[])(void) = {waits_for_lock, waits_for_condition, waits_for_pipe, waits_for_network,
                           waits_for_page_fault};
  for (int i = 0; i < 5; i++) {
    sem_post(&asked);
    steps[i]();
  }
  waits_for_sleep();
  waits_for_poll();
  if (fork() == 0) _exit(usleep(kMicroseconds));
  waits_for_child();
  return 0;
}
