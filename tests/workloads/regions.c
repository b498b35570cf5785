// OpenMP regions from two callers, 3 to 1. Usage: regions SECONDS MICROSECONDS shared|delegated|teams
// "delegated" leaves all the work to the worker, and starts the regions on a thread that is not the
// main one. "teams" puts the callers on two threads, each with its own team.
#include "workload.h"
#include <omp.h>

static double end, length;
static int is_delegated;

FRAME static void crunch(double seconds) {
  unsigned long state = 1;
  for (double until = seconds_on(CLOCK_MONOTONIC) + seconds; seconds_on(CLOCK_MONOTONIC) < until;)
    for (int i = 0; i < 3000; i++) {
      state = state * 6364136223846793005UL + 1;
      __asm__ volatile("" : "+r"(state));
    }
}

FRAME static void heavy_work(void) {
  crunch(3 * length);
  KEEP_FRAME();
}

FRAME static void light_work(void) {
  crunch(length);
  KEEP_FRAME();
}

FRAME static void region(void (*work)(void)) {
#pragma omp parallel num_threads(2)
  {
    if (!is_delegated || omp_get_thread_num() == 1) work();
    KEEP_FRAME();
  }
}

FRAME static void heavy_caller(void) {
  region(heavy_work);
  KEEP_FRAME();
}

FRAME static void light_caller(void) {
  region(light_work);
  KEEP_FRAME();
}

static void *both(void *unused) {
  while (seconds_on(CLOCK_MONOTONIC) < end) heavy_caller(), light_caller();
  return unused;
}

static void *light_only(void *unused) {
  while (seconds_on(CLOCK_MONOTONIC) < end) light_caller();
  return unused;
}

static void *idle(void *unused) {
  pause();
  return unused;
}

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  length = atof(argv[2]) / 1e6;
  is_delegated = !strcmp(argv[3], "delegated");
  pthread_t thread;
  // The submitter must be found among threads that have nothing to do with it.
  for (int i = 0; i < 12; i++) pthread_create(&thread, NULL, idle, NULL);
  ready();
  end = seconds_on(CLOCK_MONOTONIC) + atof(argv[1]);
  if (!strcmp(argv[3], "shared")) return both(NULL), 0;
  pthread_create(&thread, NULL, is_delegated ? both : light_only, NULL);
  while (!is_delegated && seconds_on(CLOCK_MONOTONIC) < end) heavy_caller();
  return pthread_join(thread, NULL);
}
