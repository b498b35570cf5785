// Two functions with known CPU time. Usage: pair SECONDS SECONDS
#include "workload.h"

FRAME static void steady(double seconds) { burn(seconds); }
FRAME static void changing(double seconds) { burn(seconds); }

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  for (int i = 0; i < 20; i++) steady(atof(argv[1]) / 20), changing(atof(argv[2]) / 20);
}
