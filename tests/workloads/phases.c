// Holds blocks of 4 MiB, with a second between the steps: keeps_for_ever takes 40 MiB, keeps_for_a_while 80
// MiB more, those are freed, and keeps_to_the_end takes 20 MiB. With "touch" it only grows. With "calls" it
// calls probed() 30 times, and its child 70 times.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <unistd.h>

#define SITE __attribute__((noinline))
enum { kBlock = 4 << 20 };

void* blocks[35];
volatile long counter;

static inline __attribute__((always_inline)) void fill(int from, int to) {
  for (int i = from; i < to; i++) blocks[i] = memset(malloc(kBlock), 1, kBlock);
}

SITE void keeps_for_ever(void) { fill(0, 10); }
SITE void keeps_for_a_while(void) { fill(10, 30); }
SITE void keeps_to_the_end(void) { fill(30, 35); }
SITE void grows(void) { fill(0, 1); }

SITE void probed(void) {
  DTRACE_PROBE(phases, step);
  counter = 1;
}

SITE void calls(int times) {
  while (times-- > 0) probed();
}

int main(int argc, char** argv) {
  if (argc > 1 && strcmp(argv[1], "touch") == 0) {
    for (int i = 0; i < 300; i++, usleep(50000)) grows();
  } else if (argc > 1) {
    calls(30);
    if (fork() == 0) calls(70);
    usleep(100000);
  } else {
    keeps_for_ever();
    sleep(1);
    keeps_for_a_while();
    sleep(1);
    for (int i = 10; i < 30; i++) free(blocks[i]);
    sleep(1);
    keeps_to_the_end();
  }
  return 0;
}
