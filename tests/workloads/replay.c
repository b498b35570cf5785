// Runs through many kinds of compiled code, for a tracer to step through.
#include "workload.h"
#include <math.h>
#include <regex.h>
#include <signal.h>

FRAME static int compare(const void *a, const void *b) { return strcoll(*(char *const *)a, *(char *const *)b); }

FRAME static double with_dynamic_frame(int count) {
  double values[count];
  values[count / 2] = 0;
  for (int i = 0; i < count; i++) values[i] = lgamma(i + 1.5);
  return values[count / 2];
}

int main(int argc, char **argv) {
  raise(SIGSTOP);
  char text[200], *words[] = {"pear", "fig", "apple", "quince", argv[0]};
  qsort(words, 5, sizeof *words, compare);
  snprintf(text, sizeof text, "%s %g %ld", words[1], with_dynamic_frame(argc + 4), time(NULL));
  regex_t pattern;
  regcomp(&pattern, "(a|p)+le [0-9.]+", REG_EXTENDED);
  return regexec(&pattern, text, 0, NULL, 0) + (strtod(text, NULL) > thread_seconds());
}
