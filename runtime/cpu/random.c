#include "runtime/core/random.h"

#include "runtime/cpu/kernels.h"

tfc_status cpu_uniform(const tfc_call *call) {
  uint64_t key = attributes_of(call)->random_key;
  float *output = call->outputs[0].data;
  for (int64_t i = 0, count = count_of(&call->outputs[0]); i < count; i++)
    output[i] = random_uniform(key, i, call->scalars[0], call->scalars[1]);
  return TFC_OK;
}

tfc_status cpu_normal(const tfc_call *call) {
  uint64_t key = attributes_of(call)->random_key;
  float *output = call->outputs[0].data;
  for (int64_t i = 0, count = count_of(&call->outputs[0]); i < count; i++)
    output[i] = random_normal(key, i, call->scalars[0], call->scalars[1]);
  return TFC_OK;
}

VECTORISED static void drop(const float *restrict x, float *restrict output, int64_t count,
                            uint64_t key, float rate) {
  for (int64_t i = 0; i < count; i++)
    output[i] = x[i] * dropout_factor(key, i, rate);
}

tfc_status cpu_dropout(const tfc_call *call) {
  drop(call->inputs[0].data, call->outputs[0].data, count_of(&call->outputs[0]),
       attributes_of(call)->random_key, (float)call->scalars[0]);
  return TFC_OK;
}

tfc_status cpu_dropout_backward(const tfc_call *call) {
  return cpu_dropout(call);
}
