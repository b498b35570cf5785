// Makes known amounts of memory resident.
#include "workload.h"
#include <sys/mman.h>

enum { MIB = 1 << 20 };

static inline __attribute__((always_inline)) char *fill(size_t bytes, int flags, int advice) {
  char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (memory == MAP_FAILED) abort();
  madvise(memory, bytes, advice);
  if (advice != MADV_NORMAL) memset(memory, 1, bytes);
  KEEP_FRAME();
  return memory;
}

FRAME static char *fills_small_pages(void) { return fill(200 * MIB, 0, MADV_NOHUGEPAGE); }
FRAME static char *fills_huge_pages(void) { return fill(200 * MIB, 0, MADV_HUGEPAGE); }
FRAME static char *populates(void) { return fill(50 * MIB, MAP_POPULATE, MADV_NORMAL); }
FRAME static char *only_reserves(void) { return fill(500 * MIB, 0, MADV_NORMAL); }

int main(void) {
  ready();
  fills_small_pages(), fills_huge_pages(), populates(), only_reserves();
  usleep(300000);
}
