// Two phases on every MPI rank; the higher ranks have more to do. Usage: ranks PROFD
#include "workload.h"
#include <mpi.h>

FRAME static void assembles(int rank) { burn(0.2 * (1 + rank)); }
FRAME static void solves(int rank) { burn(0.3 * (1 + rank)); }

static void phase(const char *profd, const char *name, void (*work)(int), int rank) {
  char line[4096];
  snprintf(line, sizeof line, "%s mark %s", profd, name);
  if (rank == 0 && system(line)) abort();
  MPI_Barrier(MPI_COMM_WORLD);
  work(rank);
  MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  phase(argv[1], "assembly", assembles, rank);
  phase(argv[1], "solution", solves, rank);
  return MPI_Finalize();
}
