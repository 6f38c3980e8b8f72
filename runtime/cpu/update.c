/* Optimizer updates. The inputs are the weight, its gradient and the state; the outputs are the
 * weight and the state again. */
#include "runtime/core/update_rules.h"
#include "runtime/cpu/blas_threads.h"
#include "runtime/cpu/kernels.h"

VECTORISED static void sgd_share(const void *task, share part) {
  const tfc_call *call = task;
  float *weight = call->outputs[0].data;
  const float *grad = call->inputs[1].data;
  sgd_rule rule = sgd_rule_of(call->scalars);
  if (call->output_count == 1) {
    for (int64_t i = part.first; i < part.end; i++)
      apply_sgd(rule, grad[i], &weight[i], NULL);
    return;
  }
  float *velocity = call->outputs[1].data;
  for (int64_t i = part.first; i < part.end; i++)
    apply_sgd(rule, grad[i], &weight[i], &velocity[i]);
}

VECTORISED static void adamw_share(const void *task, share part) {
  const tfc_call *call = task;
  float *weight = call->outputs[0].data;
  float *first = call->outputs[1].data, *second = call->outputs[2].data;
  const float *grad = call->inputs[1].data;
  adamw_rule rule = adamw_rule_of(call->scalars);
  for (int64_t i = part.first; i < part.end; i++)
    apply_adamw(rule, grad[i], &weight[i], &first[i], &second[i]);
}

static tfc_status update(const tfc_call *call, share_fn *rule) {
  int64_t count = count_of(&call->outputs[0]);
  run_shares(shares_for(count, count), count, rule, call);
  return TFC_OK;
}

tfc_status cpu_sgd_update(const tfc_call *call) {
  return update(call, sgd_share);
}

tfc_status cpu_adamw_update(const tfc_call *call) {
  return update(call, adamw_share);
}
