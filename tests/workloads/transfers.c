/* Calls that a stop or an ignored signal must not cut short or prolong. Usage: transfers CASE
   It exits with 0 if each call did what it does untraced, and otherwise says what happened. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { kSize = 8 << 20, kRounds = 6 };
static unsigned char sent[kSize], received[kSize];
static const char* name;

static int is(const char* wanted) { return strcmp(name, wanted) == 0; }

static void expect(long got, long wanted, const char* what) {
  if (got == wanted) return;
  fprintf(stderr, "%s: %s is %ld, not %ld\n", name, what, got, wanted);
  exit(1);
}

static long milliseconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

/* For as long as this process lives, or for 30 s. */
static void receive_signals(int signal, useconds_t interval) {
  const pid_t parent = getpid();
  if (fork() != 0) return;
  close_range(1, 100, 0);
  for (const long end = milliseconds() + 30000; milliseconds() < end && usleep(interval) == 0;) {
    if (getppid() != parent || kill(parent, signal) != 0) break;
  }
  _exit(0);
}

static void read_devices(void) {
  const int device = open("/dev/urandom", O_RDONLY);
  const struct iovec halves[] = {{received, kSize / 2}, {NULL, 0}, {received + kSize / 2, kSize / 2}};
  for (int round = 0; round < kRounds; round++) {
    memset(received, 0, kSize);
    expect(is("read")    ? read(device, received, kSize)
           : is("readv") ? readv(device, halves, 3)
                         : getrandom(received, kSize, 0),
           kSize, "the size");
    expect(memmem(received, kSize, sent, 16) != NULL, 0, "a gap");
  }
}

static long send_all(int to, int file) {
  struct iovec parts[] = {
      {sent, 1000}, {sent + 1000, kSize / 2}, {sent + 1000 + kSize / 2, kSize / 2 - 1000}};
  const struct msghdr message = {.msg_iov = parts, .msg_iovlen = 3};
  off_t offset = 0;
  if (is("writev")) return writev(to, parts, 3);
  if (is("sendmsg")) return sendmsg(to, &message, MSG_NOSIGNAL);
  return is("sendfile") ? sendfile64(to, file, &(off64_t){offset}, kSize) : write(to, sent, kSize);
}

static void stream(void) {
  int ends[2];
  const int is_pipe = is("write") || is("writev");
  expect(is_pipe ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0, "opening");
  for (unsigned at = 0; at < kSize; at++) sent[at] = (unsigned char)(at * 2654435761U >> 24);
  const int file = open(".", O_TMPFILE | O_RDWR, 0600);
  expect(write(file, sent, kSize), kSize, "the file");
  const pid_t reader = fork();
  receive_signals(SIGCHLD, 500);
  for (int round = 0; round < kRounds; round++) {
    if (reader != 0) {
      expect(send_all(ends[1], file), kSize, "the size sent");
      continue;
    }
    for (long done = 0, size = 0; done < kSize; done += size) {
      size = is_pipe ? read(ends[0], received + done, (size_t)(kSize - done))
                     : recv(ends[0], received, kSize, MSG_WAITALL);
      if (!is_pipe || size <= 0) expect(size, kSize, "the size received");
    }
    expect(memcmp(sent, received, kSize), 0, "the difference");
  }
  int status = 0;
  if (reader != 0) waitpid(reader, &status, 0);
  expect(status, 0, "the reader's status");
}

static void do_nothing(int signal) { (void)signal; }

/* A handler cuts a transfer short with or without a tracer. */
static void interrupt_transfer(void) {
  int ends[2];
  expect(pipe(ends), 0, "opening");
  signal(SIGALRM, do_nothing);
  receive_signals(SIGCHLD, 5000);
  receive_signals(SIGALRM, 300000);
  expect(write(ends[1], sent, kSize), fcntl(ends[1], F_GETPIPE_SZ), "the size");
}

static void time_out(void) {
  const struct timespec second = {1, 0};
  const struct timeval socket_second = {1, 0};
  struct epoll_event event;
  sigset_t none;
  sigemptyset(&none);
  int ends[2];
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &socket_second, sizeof socket_second);
  receive_signals(SIGCHLD, 100000);
  const long start = milliseconds();
  if (is("epoll_wait")) {
    expect(epoll_pwait(epoll_create1(0), &event, 1, 1000, &none), 0, "the result");
  } else {
    expect(is("sigtimedwait") ? sigtimedwait(&none, NULL, &second) : read(ends[0], received, 1), -1,
           "the result");
    expect(errno, EAGAIN, "errno");
  }
  const long taken = milliseconds() - start;
  /* Starting again at each signal, it would last as long as they come. */
  expect(taken >= 990 && taken < 15000 ? 1000 : taken, 1000, "the time");
}

int main(int argc, char** argv) {
  name = argv[argc - 1];
  if (is("read") || is("readv") || is("getrandom")) {
    read_devices();
  } else if (is("epoll_wait") || is("sigtimedwait") || is("socket_timeout")) {
    time_out();
  } else if (is("handler")) {
    interrupt_transfer();
  } else {
    stream();
  }
  return 0;
}
