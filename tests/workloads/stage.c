// Works, and then runs another program in its place. -DWORK=NAME names the work.
// Usage: stage SECONDS [main|thread PROGRAM ARGUMENT...]
#include "workload.h"

FRAME static void WORK(double seconds) { burn(seconds); }

static void *replace(void *words) {
  execv(*(char **)words, words);
  abort();
}

int main(int argc, char **argv) {
  double before = thread_seconds();
  WORK(atof(argv[1]));
  printf("worked %f\ntotal %f\n", thread_seconds() - before, thread_seconds());
  if (argc < 4) return 0;
  fflush(stdout);
  if (!strcmp(argv[2], "main")) replace(argv + 3);
  pthread_t thread;
  pthread_create(&thread, NULL, replace, argv + 3);
  pause();
}
