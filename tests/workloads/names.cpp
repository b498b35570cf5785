// Names that need demangling, and calls that are inlined. Usage: names SECONDS
// Prints "line NAME NUMBER" for the lines that the stack must show.
#include "workload.h"

namespace physics {

template <typename T> static inline __attribute__((always_inline)) T inner(T state) {
  __asm__ volatile(".rept 200\n imul %0, %0\n .endr" : "+r"(state));
  return state;
}
constexpr int inner_line = __LINE__ - 3;

struct Solver {
  FRAME long advance(double seconds) {
    long state = 3;
    FOR_CPU_SECONDS(seconds)
      for (int i = 0; i < 10000; i++) state = inner(state);
    return state;
  }
  static constexpr int advance_line = __LINE__ - 3;
};

}  // namespace physics

int main(int, char **argv) {
  ready();
  physics::Solver().advance(atof(argv[1]));
  printf("line inner %d\nline advance %d\n", physics::inner_line, physics::Solver::advance_line);
}
