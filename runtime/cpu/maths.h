/* Arithmetic that the compiler can vectorise without changing a result. */
#ifndef RUNTIME_CPU_MATHS_H
#define RUNTIME_CPU_MATHS_H

#include "runtime/core/formulas.h"
#include "runtime/cpu/kernels.h"

#define LANES 8

/* Sets the double `total` to the sum of `term`, an expression in `i`, for i below `count`. Separate
 * lanes fix the order of the additions in a way that suits vectors. */
#define SUM_OVER(total, count, term)                                                               \
  do {                                                                                             \
    double lanes[LANES] = {0};                                                                     \
    int64_t whole = (count) / LANES * LANES;                                                       \
    for (int64_t base = 0; base < whole; base += LANES)                                            \
      for (int64_t lane = 0; lane < LANES; lane++) {                                               \
        int64_t i = base + lane;                                                                   \
        lanes[lane] += (term);                                                                     \
      }                                                                                            \
    (total) = 0;                                                                                   \
    for (int64_t i = whole; i < (count); i++)                                                      \
      (total) += (term);                                                                           \
    for (int lane = 0; lane < LANES; lane++)                                                       \
      (total) += lanes[lane];                                                                      \
  } while (0)

INLINED double sum_of(const float *x, int64_t count) {
  double total;
  SUM_OVER(total, count, x[i]);
  return total;
}

INLINED double dot_product(const float *a, const float *b, int64_t count) {
  double total;
  SUM_OVER(total, count, (double)a[i] * b[i]);
  return total;
}

#endif
