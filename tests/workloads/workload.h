// What the workloads share. Each prints "ready", waits for a line of input, works, and prints its
// own measurements as lines of "NAME VALUE...".
#pragma once
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// A function that keeps its own frame and its name.
#define FRAME __attribute__((noipa))
// After a call, it prevents a tail call.
#define KEEP_FRAME() __asm__ volatile("")

static inline double seconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline double thread_seconds(void) { return seconds_on(CLOCK_THREAD_CPUTIME_ID); }

// Repeats a statement until the thread has used so much more CPU time. It seldom reads the thread's
// clock: that call ends time slices early, at a rate that can beat with the sampling period.
#define FOR_CPU_SECONDS(seconds)                                                                \
  for (double end = thread_seconds() + (seconds), left; (left = end - thread_seconds()) > 0;)   \
    for (double until = seconds_on(CLOCK_MONOTONIC) + left; seconds_on(CLOCK_MONOTONIC) < until;)

// Computes in the calling function.
static inline __attribute__((always_inline)) void burn(double seconds) {
  unsigned long state = 1;
  FOR_CPU_SECONDS(seconds)
    for (int i = 0; i < 200000; i++) {
      state = state * 6364136223846793005UL + 1;
      __asm__ volatile("" : "+r"(state));
    }
}

static inline void await_line(void) {
  for (int c = 0; c != '\n' && c != EOF;) c = getchar();
}

static inline void ready(void) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  puts("ready");
  await_line();
}

static inline void time_steps(double seconds, void (*const steps[3])(void), const char *const names[3]) {
  double spent[3] = {0}, start = seconds_on(CLOCK_MONOTONIC), now = start;
  for (int i = 0; now < start + seconds; i = (i + 1) % 3) {
    double before = now;
    steps[i]();
    spent[i] += (now = seconds_on(CLOCK_MONOTONIC)) - before;
  }
  for (int i = 0; i < 3; i++) printf("share %s %f\n", names[i], spent[i] / (now - start));
}

// Calls three functions in turn, and prints the share of the wall time that each had.
#define TIME_STEPS(seconds, a, b, c) time_steps(seconds, (void (*[])(void)){a, b, c}, (const char *[]){#a, #b, #c})
