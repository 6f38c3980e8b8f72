/* Arithmetic that the compiler can vectorise without changing a result. */
#ifndef RUNTIME_CPU_MATHS_H
#define RUNTIME_CPU_MATHS_H

#include "runtime/core/half.h"
#include "runtime/cpu/kernels.h"

#include <math.h>

/* Unlike fmaxf and fminf, these keep a NaN. */
INLINED float greater_or_nan(float a, float b) {
  return a > b || a != a ? a : b;
}

INLINED float lesser_or_nan(float a, float b) {
  return a < b || a != a ? a : b;
}

/* expf to within 2 ulp, with its overflow, gradual underflow and NaN. */
INLINED float inline_exp(float x) {
  const float underflow = -104, overflow = 89;
  const float ln2_high = 0x1.63p-1f, ln2_low = (float)(M_LN2 - 0x1.63p-1);
  const float rounder = 0x1.8p23f; /* adding it leaves the nearest integer in the low bits */

  /* x = n ln 2 + r */
  float bounded = x < underflow ? 0 : x > overflow ? overflow : x;
  float shifted = bounded * (float)M_LOG2E + rounder, n = shifted - rounder;
  float r = bounded - n * ln2_high - n * ln2_low;
  float tail = 1.f / 24 + r * (1.f / 120 + r * (1.f / 720 + r * (1.f / 5040)));
  float exp_r = 1 + (r + r * r * (1.f / 2 + r * (1.f / 6 + r * tail)));

  /* 2^n may be out of range, so it is applied in two halves. */
  uint32_t exponents = bits_of_float(shifted) - bits_of_float(rounder) + 2 * 127;
  uint32_t first = exponents >> 1, second = exponents - first;
  float result = exp_r * float_of_bits(first << 23) * float_of_bits(second << 23);
  return x < underflow ? 0 : result;
}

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
