/* Truth: two functions whose shares by weight are far from their shares by number of events.
   Usage: uneven waits     one wait of 2 s in waits_long, and 200 of 1 ms in waits_often
          uneven faults    4,000 page faults in faults_little, slowly, and 200,000 in faults_much
   With "waits" it prints how long each function took, in nanoseconds. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "spin.h"

static long long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

KEEP static void waits_long(void) {
  sleep(2);
  NO_TAIL_CALL();
}

KEEP static void waits_often(void) {
  for (int i = 0; i < 200; i++) usleep(1000);
}

static inline __attribute__((always_inline)) void fault(int rounds, size_t pages, int spin) {
  const size_t page = (size_t)sysconf(_SC_PAGESIZE);
  for (int round = 0; round < rounds; round++) {
    char* memory = mmap(NULL, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) _exit(1);
    for (size_t at = 0; at < pages; at++) ((volatile char*)memory)[at * page] = 1;
    munmap(memory, pages * page);
    SPIN(spin);
  }
}

KEEP static void faults_little(void) { fault(400, 10, 2); }
KEEP static void faults_much(void) { fault(2000, 100, 0); }

int main(int argc, char** argv) {
  if (argc == 2 && strcmp(argv[1], "faults") == 0) {
    faults_little();
    faults_much();
    return 0;
  }
  const long long start = now();
  waits_long();
  const long long middle = now();
  waits_often();
  printf("%lld %lld\n", middle - start, now() - middle);
  return 0;
}
