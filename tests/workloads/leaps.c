// Leaves frames in every way that C has, between calls into the C library. It runs until it is killed.
#include <math.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static sigjmp_buf home;
static volatile double sink;

static int compare(const void* a, const void* b) { return strcmp(a, b); }

__attribute__((noinline)) static void use_library(int round) {
  char words[4][24];
  for (int i = 0; i < 4; i++) snprintf(words[i], sizeof words[i], "%g", sin(round + i));
  qsort(words, 4, sizeof words[0], compare);
  free(strdup(words[0]));
  sink = strtod(words[1], NULL) + (double)time(NULL);
}

static void on_signal(int number) {
  sink = sink + 1;
  if (number == SIGUSR2) siglongjmp(home, 1);
}

__attribute__((noinline)) static void leap(int depth) {
  if (depth == 0) siglongjmp(home, 1);
  if (depth > 0) leap(depth - 1);
  sink = depth;
}

int main(void) {
  signal(SIGUSR1, on_signal);
  signal(SIGUSR2, on_signal);
  for (volatile int round = 0;; round++) {
    use_library(round);
    raise(SIGUSR1);
    if (sigsetjmp(home, 1) == 0) raise(SIGUSR2);
    if (sigsetjmp(home, 0) == 0) leap(round % 4);
  }
}
