/* The arithmetic on single elements. Every backend compiles this same text, without fused
 * multiply-adds, so they agree on where values overflow, underflow and turn NaN. */
#ifndef RUNTIME_CORE_FORMULAS_H
#define RUNTIME_CORE_FORMULAS_H

#include "runtime/core/half.h"

#include <math.h>
#include <stdbool.h>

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

/* Both arms are loaded first, which lets a choice vectorise as a blend. */
INLINED float pick(bool first, float a, float b) {
  return first ? a : b;
}

INLINED float sigmoid(float x) {
  float tail = inline_exp(-fabsf(x));
  return pick(x < 0, tail, 1) / (1 + tail);
}

/* GELU's tanh form is x * sigmoid(GELU_LINEAR * x + GELU_CUBIC * x^3). */
#define GELU_LINEAR ((float)(M_2_SQRTPI * M_SQRT2))
#define GELU_CUBIC (0.044715f * GELU_LINEAR)

INLINED float gelu_gate(float x) {
  return sigmoid(x * (GELU_LINEAR + GELU_CUBIC * x * x));
}

INLINED float gelu_slope(float x) {
  float gate = gelu_gate(x), gate_slope = gate * (1 - gate);
  /* Where the gate is flat, x^3 may have overflowed. */
  return gate + pick(gate_slope == 0, 0, gate_slope * x * (GELU_LINEAR + 3 * GELU_CUBIC * x * x));
}

INLINED float power_slope(float base, float exponent) {
  return exponent == 0 ? 0 : exponent * powf(base, exponent - 1);
}

INLINED int32_t int32_of_float(float value) {
  if (value >= 0x1p31f)
    return INT32_MAX;
  return value > -0x1p31f ? (int32_t)value : value < 0 ? INT32_MIN : 0;
}

typedef struct moments {
  float mean, inverse_deviation;
} moments;

INLINED float normalised(float x, moments of) {
  return (x - of.mean) * of.inverse_deviation;
}

/* clang-format off */
/* Elementwise ops on floats, in the inputs' elements a, b and c and the scalars s and t. */
#define FORWARD_FORMULAS(FORMULA) \
  FORMULA(neg, -a) \
  FORMULA(abs, fabsf(a)) \
  FORMULA(exp, inline_exp(a)) \
  FORMULA(log, logf(a)) \
  FORMULA(log1p, log1pf(a)) \
  FORMULA(sqrt, sqrtf(a)) \
  FORMULA(rsqrt, 1 / sqrtf(a)) \
  FORMULA(reciprocal, 1 / a) \
  FORMULA(tanh, tanhf(a)) \
  FORMULA(sigmoid, sigmoid(a)) \
  FORMULA(relu, pick(a <= 0, 0, a)) \
  FORMULA(gelu, gelu_gate(a) * a) \
  FORMULA(add, a + b) \
  FORMULA(sub, a - b) \
  FORMULA(mul, a * b) \
  FORMULA(div, a / b) \
  FORMULA(pow, powf(a, b)) \
  FORMULA(maximum, greater_or_nan(a, b)) \
  FORMULA(minimum, lesser_or_nan(a, b)) \
  FORMULA(add_scalar, a + s) \
  FORMULA(sub_scalar, a - s) \
  FORMULA(mul_scalar, a * s) \
  FORMULA(div_scalar, a / s) \
  FORMULA(pow_scalar, s == 2 ? a * a : powf(a, s)) \
  FORMULA(clamp, lesser_or_nan(greater_or_nan(a, s), t))

/* Here a is the output's gradient. The others are the forward op's inputs, or for relu, tanh and
 * sigmoid its output. */
#define BACKWARD_FORMULAS(FORMULA) \
  FORMULA(abs_backward, (float)((b > 0) - (b < 0)) * a) \
  FORMULA(relu_backward, pick(b <= 0, 0, a)) \
  FORMULA(tanh_backward, (1 - b * b) * a) \
  FORMULA(sigmoid_backward, (1 - b) * b * a) \
  FORMULA(gelu_backward, gelu_slope(b) * a) \
  FORMULA(pow_backward_base, power_slope(b, c) * a) \
  FORMULA(pow_backward_exponent, b == 0 && c >= 0 ? 0 : powf(b, c) * logf(b) * a) \
  FORMULA(pow_scalar_backward, (s == 2 ? 2 * b : power_slope(b, s)) * a) \
  FORMULA(maximum_backward, pick(b < c, 0, pick(b == c, a / 2, a))) \
  FORMULA(clamp_backward, pick((b >= s) & (b <= t), a, 0))
/* clang-format on */

#define ALL_FORMULAS(FORMULA) FORWARD_FORMULAS(FORMULA) BACKWARD_FORMULAS(FORMULA)

#endif
