// Large numbers through GMP, whose inner loops are assembly with computed jumps. Usage: numbers SECONDS
#include "workload.h"
#include <gmp.h>

FRAME static void arithmetic(gmp_randstate_t random, unsigned long bits) {
  mpz_t a, b, modulus, result;
  mpz_inits(a, b, modulus, result, NULL);
  mpz_urandomb(a, random, bits), mpz_urandomb(b, random, bits), mpz_urandomb(modulus, random, bits / 2);
  mpz_setbit(modulus, 0);
  mpz_mul(result, a, b), mpz_mul(result, a, a), mpz_mod(result, result, modulus);
  mpz_gcd(result, a, b), mpz_sqrt(result, a), mpz_fac_ui(result, bits / 16);
  if (bits < 4000) mpz_powm(result, a, b, modulus);
  free(mpz_get_str(NULL, 10, a));
  mpz_clears(a, b, modulus, result, NULL);
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  gmp_randstate_t random;
  gmp_randinit_default(random);
  ready();
  FOR_CPU_SECONDS(atof(argv[1]))
    for (unsigned long bits = 64; bits < 400000; bits = bits * 3 / 2) arithmetic(random, bits);
}
