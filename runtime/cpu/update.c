/* Optimizer updates. The inputs are the weight, its gradient and the state; the outputs are the
 * weight and the state again. */
#include "runtime/core/update_rules.h"
#include "runtime/cpu/kernels.h"

VECTORISED_KERNEL(sgd_update) {
  float *weight = call->outputs[0].data;
  const float *grad = call->inputs[1].data;
  sgd_rule rule = sgd_rule_of(call->scalars);
  int64_t count = count_of(&call->outputs[0]);
  if (call->output_count == 1) {
    for (int64_t i = 0; i < count; i++)
      apply_sgd(rule, grad[i], &weight[i], NULL);
    return TFC_OK;
  }
  float *velocity = call->outputs[1].data;
  for (int64_t i = 0; i < count; i++)
    apply_sgd(rule, grad[i], &weight[i], &velocity[i]);
  return TFC_OK;
}

VECTORISED_KERNEL(adamw_update) {
  float *weight = call->outputs[0].data;
  float *first = call->outputs[1].data, *second = call->outputs[2].data;
  const float *grad = call->inputs[1].data;
  adamw_rule rule = adamw_rule_of(call->scalars);
  for (int64_t i = 0, count = count_of(&call->outputs[0]); i < count; i++)
    apply_adamw(rule, grad[i], &weight[i], &first[i], &second[i]);
  return TFC_OK;
}
