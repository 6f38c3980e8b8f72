/* Ops on four numbers, whose scan costs next to nothing. For each count on stdin it runs that many
 * and prints the mean time of one. With an argument, each step has a harmless log(0). */
#include "common/base/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <tfc.h>

#define OPS_PER_STEP 50

static void step(tfc_tensor *x, tfc_tensor *zeros) {
  tfc_pool_begin();
  tfc_scope_begin("block");
  tfc_tensor *y = zeros ? tfc_exp(tfc_log(zeros)) : tfc_abs(tfc_neg(x));
  for (int i = 2; i < OPS_PER_STEP; i += 3) {
    y = tfc_add(y, x);
    y = tfc_mul_scalar(y, 0.75);
    y = tfc_sub(x, y);
  }
  tfc_scope_end();
  tfc_pool_end();
  tfc_mark_step();
}

int main(int argc, char **argv) {
  (void)argv;
  tfc_tensor *x = tfc_full(TFC_SHAPE(2, 2), 0.5);
  tfc_tensor *zeros = argc > 1 ? tfc_zeros(TFC_SHAPE(2, 2)) : NULL;
  char line[32];
  while (fgets(line, sizeof line, stdin) && tfc_error_status() == TFC_OK) {
    long steps = strtol(line, NULL, 10) / OPS_PER_STEP;
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    for (long i = 0; i < steps; i++)
      step(x, zeros);
    printf("%g\n",
           (double)(clock_ns(CLOCK_MONOTONIC) - start) / 1e9 / (double)(steps * OPS_PER_STEP));
    fflush(stdout);
  }
  return tfc_error_status();
}
