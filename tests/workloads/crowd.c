/* A little work in a process that is large in one way. Usage: crowd threads|mappings|spawns N
   threads:  N idle threads beside one busy one
   mappings: N data mappings that cannot merge
   spawns:   N code mappings, then 1,000 runs of /bin/true by vfork */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

static void* idle(void* unused) {
  for (;;) pause();
  return unused;
}

KEEP void work(void) { SPIN(700); }

int main(int argc, char** argv) {
  int count = atoi(argv[argc - 1]), spawns = !strcmp(argv[1], "spawns");
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 128 << 10);
  for (int i = 0; i < count; i++) {
    pthread_t thread;
    int protection = PROT_READ | (i & 1 ? PROT_WRITE : 0) | (spawns ? PROT_EXEC : 0);
    if (!strcmp(argv[1], "threads")
            ? pthread_create(&thread, &small, idle, NULL) != 0
            : mmap(NULL, 4096, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
      abort();
  }
  for (int i = 0; spawns && i < 1000; i++) {
    // NOLINTNEXTLINE(clang-analyzer-*): the cost of vfork is what is measured.
    if (vfork() == 0) execl("/bin/true", "true", NULL), _exit(1);
    wait(NULL);
  }
  if (!spawns) work();
  return 0;
}
