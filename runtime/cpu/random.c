#include "runtime/core/random.h"

#include "runtime/cpu/kernels.h"

#include <math.h>

tfc_status cpu_uniform(const tfc_call *call) {
  uint64_t key = attributes_of(call)->random_key;
  double low = call->scalars[0], width = call->scalars[1] - low;
  float *output = call->outputs[0].data;
  for (int64_t i = 0, count = count_of(&call->outputs[0]); i < count; i++)
    output[i] = (float)(low + width * random_unit(key, i));
  return TFC_OK;
}

/* By the Box-Muller transform. */
tfc_status cpu_normal(const tfc_call *call) {
  uint64_t key = attributes_of(call)->random_key;
  double mean = call->scalars[0], deviation = call->scalars[1];
  float *output = call->outputs[0].data;
  for (int64_t i = 0, count = count_of(&call->outputs[0]); i < count; i++) {
    double radius = sqrt(-2 * log(1.0 - random_unit(key, 2 * i)));
    output[i] = (float)(mean + deviation * radius * cos(2 * M_PI * random_unit(key, 2 * i + 1)));
  }
  return TFC_OK;
}

VECTORISED static void drop(const float *restrict x, float *restrict output, int64_t count,
                            uint64_t key, float rate) {
  float scale = rate < 1 ? 1 / (1 - rate) : 0;
  for (int64_t i = 0; i < count; i++)
    output[i] = x[i] * (random_unit(key, i) < rate ? 0 : scale);
}

tfc_status cpu_dropout(const tfc_call *call) {
  drop(call->inputs[0].data, call->outputs[0].data, count_of(&call->outputs[0]),
       attributes_of(call)->random_key, (float)call->scalars[0]);
  return TFC_OK;
}

tfc_status cpu_dropout_backward(const tfc_call *call) {
  return cpu_dropout(call);
}
