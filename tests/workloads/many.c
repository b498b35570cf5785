// Much of one thing. Usage: many COUNT short|crowd|paths|periodic [SECONDS]
// Prints the process's CPU time since "ready".
#include "workload.h"
#include <sys/prctl.h>

static double seconds;
static pthread_barrier_t all_there;

static void *brief(void *number) {
  char name[32];
  snprintf(name, sizeof name, "w-%ld", (long)number);
  prctl(PR_SET_NAME, name);
  return NULL;
}

static void short_threads(long count) {
  for (long i = 0; i < count; i++) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, brief, (void *)i) || pthread_join(thread, NULL)) abort();
  }
}

FRAME static void *member(void *unused) {
  pthread_barrier_wait(&all_there);
  burn(seconds);
  return unused;
}

// The bits of the path choose each of the calls, so every path is a stack of its own.
static void descend(long path);
#define TURN(name) FRAME static void name(long path) { descend(path), ({ KEEP_FRAME(); }); }
TURN(left)
TURN(right)

static inline __attribute__((always_inline)) void descend(long path) {
  if (path > 1) (path & 1 ? left : right)(path >> 1);
  else for (double end = seconds_on(CLOCK_MONOTONIC) + seconds; seconds_on(CLOCK_MONOTONIC) < end;) {}
}

FRAME static void hot_path(void) { burn(0.5); }

// Works for a third of each period, until it has had its CPU time.
FRAME static void periodic(long hertz) {
  long period = 1000000000 / hertz, next = (long)(seconds_on(CLOCK_MONOTONIC) * 1e9);
  for (double end = thread_seconds() + seconds; thread_seconds() < end;) {
    next += period;
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){next / 1000000000, next % 1000000000}, NULL);
    while (seconds_on(CLOCK_MONOTONIC) * 1e9 < (double)(next + period / 3)) {}
  }
}

int main(int argc, char **argv) {
  if (argc < 3) return 2;
  long count = atol(argv[1]), crowd = strcmp(argv[2], "crowd") ? 0 : count;
  pthread_t *threads = calloc((size_t)crowd + 1, sizeof *threads);
  seconds = argc > 3 ? atof(argv[3]) : 0;
  pthread_barrier_init(&all_there, NULL, (unsigned)crowd + 1);
  // Half of a crowd is there before the profiler.
  for (long i = 0; i < crowd / 2; i++) pthread_create(&threads[i], NULL, member, NULL);
  ready();
  double before = seconds_on(CLOCK_PROCESS_CPUTIME_ID);
  for (long i = crowd / 2; i < crowd; i++) pthread_create(&threads[i], NULL, member, NULL);
  pthread_barrier_wait(&all_there);
  for (long i = 0; i < crowd; i++) pthread_join(threads[i], NULL);

  if (!strcmp(argv[2], "short")) short_threads(count);
  if (!strcmp(argv[2], "periodic")) periodic(count);
  if (!strcmp(argv[2], "paths")) {
    for (long path = count; path < 2 * count; path++) descend(path);
    hot_path();
  }
  printf("cpu %f\n", seconds_on(CLOCK_PROCESS_CPUTIME_ID) - before);
  free(threads);
}
