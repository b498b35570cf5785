// Runs at the end of a chain of distinct functions, for the benchmarks. It ends with its input or output.
//   chain watch FRAMES HZ                         measures how a profiler interrupts it
//   chain threads|processes COUNT FRAMES BITS     each takes 2^BITS paths at random
#include "workload.h"
#include <signal.h>

enum { SECOND = 1000000000, SHORTEST_GAP = 1000, BIN = 5000, BINS_PER_WINDOW = 4, MOST_GAPS = 50000 };
// Those of the C library, of main, and of reading the clock.
enum { OTHER_FRAMES = 7 };
struct gap {
  long bin, length;
};
static long hertz, bits, frames;

static inline long nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * SECOND + now.tv_nsec;
}

static int by_length(const void *a, const void *b) {
  long first = ((const struct gap *)a)->length, second = ((const struct gap *)b)->length;
  return (first > second) - (first < second);
}

// A sampling timer strikes at one place in its period, and the machine's other noise anywhere.
static long busiest_window(const struct gap *gaps, int count, long bins) {
  int *hits = calloc((size_t)bins, sizeof *hits);
  if (!hits) abort();
  long best = 0;
  for (int i = 0; i < count; i++)
    for (long back = 0; back < BINS_PER_WINDOW; back++) {
      long first = (gaps[i].bin - back + bins) % bins;
      if (++hits[first] > hits[best]) best = first;
    }
  free(hits);
  return best;
}

// Each second, prints the median of the gaps in its running that are in step, and the sum of all gaps.
FRAME void watch(long frequency) {
  static struct gap gaps[MOST_GAPS];
  long period = SECOND / frequency, bins = period / BIN + 1;
  for (;;) {
    int count = 0, in_step = 0;
    long sum = 0, before = nanoseconds();
    for (long end = before + SECOND; before < end && count < MOST_GAPS;) {
      long after = nanoseconds();
      if (after - before > SHORTEST_GAP) gaps[count++] = (struct gap){before % period / BIN, after - before};
      before = after;
    }
    long window = busiest_window(gaps, count, bins);
    for (int i = 0; i < count; i++) {
      sum += gaps[i].length;
      if ((gaps[i].bin - window + bins) % bins < BINS_PER_WINDOW) gaps[in_step++] = gaps[i];
    }
    qsort(gaps, (size_t)in_step, sizeof *gaps, by_length);
    if (printf("%ld %ld\n", gaps[in_step / 2].length, sum) < 0 || fflush(stdout)) exit(0);
  }
}

FRAME static void compute(void) {
  for (int i = 0; i < 100000; i++) __asm__ volatile("" : "+r"(i));
}

// Each bit of the path chooses between two functions.
static void (*const links[32])(long left, unsigned long path);
#define LINK(n)                                                         \
  FRAME static void link_##n(long left, unsigned long path) {           \
    volatile char locals[8 * (n) + 24];                                 \
    locals[0] = 0;                                                      \
    if (left > 1) links[((n) + 1 + (path & 1)) % 32](left - 1, path >> 1); \
    else if (hertz) watch(hertz);                                       \
    else compute();                                                     \
    locals[1] = locals[0];                                              \
  }
#define NAME(n) link_##n,
#define EACH(DO) \
  DO(0) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11) DO(12) DO(13) DO(14) DO(15) DO(16) \
  DO(17) DO(18) DO(19) DO(20) DO(21) DO(22) DO(23) DO(24) DO(25) DO(26) DO(27) DO(28) DO(29) DO(30) DO(31)
EACH(LINK)
static void (*const links[32])(long, unsigned long) = {EACH(NAME)};

static void *wander(void *seed) {
  // The profiler must get its turn among a thousand of these.
  if (nice(19) < 0) abort();
  for (unsigned state = (unsigned)(long)seed;;)
    links[0](frames - OTHER_FRAMES + 2, (unsigned long)rand_r(&state) % (1UL << bits));
  return NULL;
}

int main(int argc, char **argv) {
  if (argc < 4) return 2;
  ready();
  if (argc == 4) {
    hertz = atol(argv[3]);
    links[0](atol(argv[2]) - OTHER_FRAMES, 0);
  }
  frames = atol(argv[3]), bits = atol(argv[4]);
  for (long i = 0; i < atol(argv[2]); i++) {
    pthread_t thread;
    if (!strcmp(argv[1], "threads")) pthread_create(&thread, NULL, wander, (void *)i);
    else if (fork() == 0) wander((void *)i);
  }
  puts("started");
  await_line();
  kill(-getpid(), SIGKILL);
}
