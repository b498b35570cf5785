// Threads with known CPU time. Usage: threads SECONDS LIBRARY
// Prints "thread NAME CPU_SECONDS" for each. The library is loaded only after "ready".
#include "workload.h"
#include <dlfcn.h>
#include <fcntl.h>

static double unit;
static const char *library;
static pthread_barrier_t start;

FRAME static void light_work(void) { burn(unit / 2); }
FRAME static void heavy_work(void) { burn(unit); }

FRAME static void descend(int depth) {
  volatile char padding[40];
  padding[0] = (char)depth;
  if (depth > 1) descend(depth - 1);
  else burn(unit / 2);
  padding[1] = padding[0];
}

FRAME static void deep_work(void) {
  descend(700);
  KEEP_FRAME();
}

FRAME static void late_work(void) {
  void (*work)(double) = (void (*)(double))dlsym(dlopen(library, RTLD_NOW), "plugin_work");
  work(unit / 2);
  KEEP_FRAME();
}

FRAME static void system_work(void) {
  static char buffer[1 << 20];
  int zero = open("/dev/zero", O_RDONLY);
  FOR_CPU_SECONDS(unit / 2)
    for (int i = 0; i < 16; i++)
      if (read(zero, buffer, sizeof buffer) < 0) abort();
}

FRAME static void no_work(void) { usleep((useconds_t)(unit * 1e6)); }

struct job {
  const char *name;
  void (*work)(void);
  int starts_early;
  pthread_t thread;
};

FRAME static void *run(void *argument) {
  const struct job *job = argument;
  pthread_setname_np(pthread_self(), job->name);
  if (job->starts_early) pthread_barrier_wait(&start);
  job->work();
  printf("thread %s %f\n", job->name, thread_seconds());
  return NULL;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  unit = atof(argv[1]);
  library = argv[2];
  struct job jobs[] = {{"light", light_work, 1, 0}, {"heavy", heavy_work, 1, 0},   {"sleeper", no_work, 1, 0},
                       {"deep", deep_work, 0, 0},   {"late", late_work, 0, 0}, {"system", system_work, 0, 0}};
  pthread_barrier_init(&start, NULL, 4);
  for (int i = 0; i < 3; i++) pthread_create(&jobs[i].thread, NULL, run, &jobs[i]);
  ready();
  pthread_barrier_wait(&start);
  for (int i = 3; i < 6; i++) pthread_create(&jobs[i].thread, NULL, run, &jobs[i]);
  for (int i = 0; i < 6; i++) pthread_join(jobs[i].thread, NULL);
}
