// A library to load late. -DINNER=NAME and -DPADDING=BYTES give builds that differ in names and frames.
#include "workload.h"

#ifndef INNER
#define INNER plugin_inner
#endif
#ifndef PADDING
#define PADDING 16
#endif

FRAME static void INNER(double seconds) {
  volatile char padding[PADDING];
  padding[0] = 1;
  burn(seconds);
  padding[1] = padding[0];
}

FRAME void plugin_work(double seconds) {
  INNER(seconds);
  KEEP_FRAME();
}
