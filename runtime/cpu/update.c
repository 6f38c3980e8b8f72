/* Optimizer updates. The inputs are the weight, its gradient and the state; the outputs are the
 * weight and the state again. */
#include "runtime/cpu/kernels.h"

#include <math.h>

VECTORISED_KERNEL(sgd_update) {
  float *weight = call->outputs[0].data;
  float *velocity = call->output_count > 1 ? call->outputs[1].data : NULL;
  const float *grad = call->inputs[1].data;
  float rate = (float)call->scalars[SCALAR_RATE], decay = (float)call->scalars[SCALAR_DECAY];
  float momentum = (float)call->scalars[SCALAR_BETA1];
  for (int64_t i = 0, count = count_of(&call->outputs[0]); i < count; i++) {
    /* Without this test, 0 * Inf would turn an infinite weight into NaN. */
    float step = decay == 0 ? grad[i] : grad[i] + decay * weight[i];
    if (velocity)
      step = velocity[i] = momentum * velocity[i] + step;
    weight[i] -= rate * step;
  }
  return TFC_OK;
}

VECTORISED_KERNEL(adamw_update) {
  float *weight = call->outputs[0].data;
  float *first = call->outputs[1].data, *second = call->outputs[2].data;
  const float *grad = call->inputs[1].data;
  const double *s = call->scalars;
  float shrink = (float)(1 - s[SCALAR_RATE] * s[SCALAR_DECAY]), epsilon = (float)s[SCALAR_EPSILON];
  float beta1 = (float)s[SCALAR_BETA1], share1 = (float)(1 - s[SCALAR_BETA1]);
  float beta2 = (float)s[SCALAR_BETA2], share2 = (float)(1 - s[SCALAR_BETA2]);
  float rate = (float)(s[SCALAR_RATE] / s[SCALAR_CORRECTION1]);
  float unbias = (float)(1 / sqrt(s[SCALAR_CORRECTION2]));
  for (int64_t i = 0, count = count_of(&call->outputs[0]); i < count; i++) {
    float mean = first[i] = beta1 * first[i] + share1 * grad[i];
    float square = second[i] = beta2 * second[i] + share2 * grad[i] * grad[i];
    weight[i] = weight[i] * shrink - rate * (mean / (sqrtf(square) * unbias + epsilon));
  }
  return TFC_OK;
}
