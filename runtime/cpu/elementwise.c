#include "runtime/cpu/maths.h"
#include "runtime/cpu/reader.h"

/* Defines NAME_block by an expression in the elements a[i], b[i] and c[i] of the inputs, and the
 * scalars s and t. */
#define BLOCK_FUNCTION(name, result_type, a_type, b_type, expression)                              \
  VECTORISED static void name##_block(const tfc_call *call, int64_t count, void *restrict output,  \
                                      const void *const *inputs) {                                 \
    const a_type *a = inputs[0];                                                                   \
    const b_type *b = inputs[1];                                                                   \
    const float *c = inputs[2];                                                                    \
    float s = call->scalar_count > 0 ? (float)call->scalars[0] : 0;                                \
    float t = call->scalar_count > 1 ? (float)call->scalars[1] : 0;                                \
    (void)b, (void)c, (void)s, (void)t;                                                            \
    for (int64_t i = 0; i < count; i++)                                                            \
      ((result_type *)output)[i] = (expression);                                                   \
  }

#define TYPED_KERNEL(name, a_type, b_type, expression)                                             \
  BLOCK_FUNCTION(name, float, a_type, b_type, expression)                                          \
  tfc_status cpu_##name(const tfc_call *call) {                                                    \
    return map_blocks(call, name##_block);                                                         \
  }

#define KERNEL(name, expression) TYPED_KERNEL(name, float, float, expression)

#define COMPARISON(name, expression)                                                               \
  BLOCK_FUNCTION(name##_float, int32_t, float, float, expression)                                  \
  BLOCK_FUNCTION(name##_integer, int32_t, int32_t, int32_t, expression)                            \
  tfc_status cpu_##name(const tfc_call *call) {                                                    \
    bool integers = call->inputs[0].dtype == TFC_INT32;                                            \
    return map_blocks(call, integers ? name##_integer_block : name##_float_block);                 \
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

KERNEL(neg, -a[i])
KERNEL(abs, fabsf(a[i]))
KERNEL(exp, inline_exp(a[i]))
KERNEL(log, logf(a[i]))
KERNEL(log1p, log1pf(a[i]))
KERNEL(sqrt, sqrtf(a[i]))
KERNEL(rsqrt, 1 / sqrtf(a[i]))
KERNEL(reciprocal, 1 / a[i])
KERNEL(tanh, tanhf(a[i]))
KERNEL(sigmoid, sigmoid(a[i]))
KERNEL(relu, pick(a[i] <= 0, 0, a[i]))
KERNEL(gelu, gelu_gate(a[i]) * a[i])
KERNEL(add, a[i] + b[i])
KERNEL(sub, a[i] - b[i])
KERNEL(mul, a[i] * b[i])
KERNEL(div, a[i] / b[i])
KERNEL(pow, powf(a[i], b[i]))
KERNEL(maximum, greater_or_nan(a[i], b[i]))
KERNEL(minimum, lesser_or_nan(a[i], b[i]))
KERNEL(add_scalar, a[i] + s)
KERNEL(sub_scalar, a[i] - s)
KERNEL(mul_scalar, a[i] * s)
KERNEL(div_scalar, a[i] / s)
KERNEL(pow_scalar, s == 2 ? a[i] * a[i] : powf(a[i], s))
KERNEL(clamp, lesser_or_nan(greater_or_nan(a[i], s), t))
TYPED_KERNEL(where, int32_t, float, pick(a[i], b[i], c[i]))
TYPED_KERNEL(masked_fill, float, int32_t, pick(b[i], s, a[i]))
COMPARISON(equal, a[i] == b[i])
COMPARISON(less, a[i] < b[i])
COMPARISON(greater, a[i] > b[i])

/* Here a[i] is the output's gradient. The others are the forward op's inputs, or for relu, tanh and
 * sigmoid its output. */
KERNEL(abs_backward, (float)((b[i] > 0) - (b[i] < 0)) * a[i])
KERNEL(relu_backward, pick(b[i] <= 0, 0, a[i]))
KERNEL(tanh_backward, (1 - b[i] * b[i]) * a[i])
KERNEL(sigmoid_backward, (1 - b[i]) * b[i] * a[i])
KERNEL(gelu_backward, gelu_slope(b[i]) * a[i])
KERNEL(pow_backward_base, power_slope(b[i], c[i]) * a[i])
KERNEL(pow_backward_exponent, b[i] == 0 && c[i] >= 0 ? 0 : powf(b[i], c[i]) * logf(b[i]) * a[i])
KERNEL(pow_scalar_backward, (s == 2 ? 2 * b[i] : power_slope(b[i], s)) * a[i])
KERNEL(maximum_backward, pick(b[i] < c[i], 0, pick(b[i] == c[i], a[i] / 2, a[i])))
KERNEL(clamp_backward, pick((b[i] >= s) & (b[i] <= t), a[i], 0))
