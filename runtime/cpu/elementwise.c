#include "runtime/cpu/maths.h"
#include "runtime/cpu/reader.h"

/* Defines NAME_block by an expression in the elements a, b and c of the inputs, and the scalars s
 * and t. The first input stands in for those that the op lacks. */
#define BLOCK_FUNCTION(name, result_type, a_type, b_type, expression)                              \
  VECTORISED static void name##_block(const tfc_call *call, int64_t count, void *restrict output,  \
                                      const void *const *inputs) {                                 \
    const a_type *first = inputs[0];                                                               \
    const b_type *second = inputs[inputs[1] ? 1 : 0];                                              \
    const float *third = inputs[inputs[2] ? 2 : 0];                                                \
    float s = call->scalar_count > 0 ? (float)call->scalars[0] : 0;                                \
    float t = call->scalar_count > 1 ? (float)call->scalars[1] : 0;                                \
    for (int64_t i = 0; i < count; i++) {                                                          \
      const a_type a = first[i];                                                                   \
      const b_type b = second[i];                                                                  \
      const float c = third[i];                                                                    \
      (void)b, (void)c, (void)s, (void)t;                                                          \
      ((result_type *)output)[i] = (expression);                                                   \
    }                                                                                              \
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

ALL_FORMULAS(KERNEL)
TYPED_KERNEL(where, int32_t, float, pick(a, b, c))
TYPED_KERNEL(masked_fill, float, int32_t, pick(b, s, a))
COMPARISON(equal, a == b)
COMPARISON(less, a < b)
COMPARISON(greater, a > b)
