/* Starts threads, of which the last runs the program again at once, for ever. */
#include <pthread.h>
#include <stddef.h>
#include <unistd.h>

static void* run(void* arguments) {
  char** argv = arguments;
  if (argv != NULL) execv(argv[0], argv);
  for (;;) pause();
}

int main(int argc, char** argv) {
  pthread_t thread;
  for (int i = 0; i < 30; i++) pthread_create(&thread, NULL, run, NULL);
  if (argc > 1) run(argv);
  pthread_create(&thread, NULL, run, argv);
  run(NULL);
}
