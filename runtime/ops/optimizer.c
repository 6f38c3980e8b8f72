/* SGD and AdamW. Each updates a parameter and its state in one fused op. */
#include "runtime/ops/optimizer.h"

#include "runtime/ops/parameter.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

static const method plain_sgd = {"sgd", .op = OP_sgd_update};
static const method momentum_sgd = {
    "momentum_sgd", OP_sgd_update, 1, {{"momentum", TFC_OPERAND_FOLLOWS_FIRST}}};
/* The second moment can overflow alone, since dividing by it then leaves the weight finite. */
static const method adamw = {"adamw",
                             OP_adamw_update,
                             2,
                             {{"first_moment", TFC_OPERAND_FOLLOWS_FIRST}, {"second_moment", 0}}};

static bool need_finite(context *cx, const char *name, double value) {
  return (value >= 0 && value <= FLT_MAX) ||
         fail(cx, TFC_ERROR_ARGUMENT, "%s must be finite and at least 0, not %g", name, value);
}

static bool need_fraction(context *cx, const char *name, double value) {
  return (value >= 0 && value < 1) ||
         fail(cx, TFC_ERROR_ARGUMENT, "%s must be at least 0 and below 1, not %g", name, value);
}

bool need_valid_settings(context *cx, const settings *given) {
  return need_fraction(cx, "beta1", given->beta1) && need_fraction(cx, "beta2", given->beta2) &&
         need_finite(cx, "epsilon", given->epsilon) && need_finite(cx, "the rate", given->rate) &&
         need_finite(cx, "the weight decay", given->weight_decay);
}

static bool need_distinct(context *cx, tfc_tensor *const *parameters, size_t count) {
  for (size_t i = 0; i < count; i++)
    for (size_t earlier = 0; earlier < i; earlier++)
      if (parameters[earlier] == parameters[i])
        return fail(cx, TFC_ERROR_ARGUMENT, "parameters %zu and %zu are the same tensor", earlier,
                    i);
  return true;
}

static tfc_optimizer *new_optimizer(context *cx, const method *chosen, settings given,
                                    tfc_tensor *const *parameters, size_t count) {
  if (!begin_optimizing(cx, parameters, count) || !need_distinct(cx, parameters, count) ||
      !need_valid_settings(cx, &given))
    return NULL;
  tfc_optimizer *optimizer = allocate_record(cx, sizeof *optimizer + count * sizeof(slot));
  if (!optimizer)
    return NULL;
  optimizer->method = chosen;
  optimizer->settings = given;
  optimizer->count = count;
  for (size_t i = 0; i < count; i++) {
    tfc_tensor *parameter = optimizer->slots[i].parameter = tensor_ref(parameters[i]);
    cx->device = parameter->storage->device;
    for (int state = 0; state < chosen->state_count; state++) {
      const char *name = lasting_name(cx, parameter->name, chosen->states[state].name);
      optimizer->slots[i].states[state] = tensor_ref(op_fill(cx, &parameter->shape, 0, name));
    }
  }
  if (context_end(cx) == TFC_OK)
    return optimizer;
  tfc_optimizer_free(optimizer);
  return NULL;
}

tfc_optimizer *tfc_sgd_at(const tfc_site *site, tfc_tensor *const *parameters, size_t count,
                          double rate, double momentum, double weight_decay) {
  context cx = CONTEXT(site);
  if (!need_fraction(&cx, "the momentum", momentum))
    return NULL;
  settings given = {.rate = rate, .weight_decay = weight_decay, .beta1 = momentum};
  return new_optimizer(&cx, momentum > 0 ? &momentum_sgd : &plain_sgd, given, parameters, count);
}

tfc_optimizer *tfc_adamw_at(const tfc_site *site, tfc_tensor *const *parameters, size_t count,
                            double rate, double beta1, double beta2, double epsilon,
                            double weight_decay) {
  context cx = CONTEXT(site);
  settings given = {rate, weight_decay, beta1, beta2, epsilon};
  return new_optimizer(&cx, &adamw, given, parameters, count);
}

static void update(context *cx, const tfc_optimizer *optimizer, slot *target) {
  const method *how = optimizer->method;
  const settings *s = &optimizer->settings;
  double step = (double)target->updates + 1;
  op_request request = {.op = how->op,
                        .inputs = {target->parameter, op_dense(cx, target->parameter->grad)},
                        .scalars = {[SCALAR_RATE] = s->rate,
                                    [SCALAR_DECAY] = s->weight_decay,
                                    [SCALAR_BETA1] = s->beta1,
                                    [SCALAR_BETA2] = s->beta2,
                                    [SCALAR_EPSILON] = s->epsilon,
                                    [SCALAR_CORRECTION1] = 1 - pow(s->beta1, step),
                                    [SCALAR_CORRECTION2] = 1 - pow(s->beta2, step)},
                        .scalar_count =
                            1 + (how->op == OP_adamw_update ? SCALAR_CORRECTION2 : SCALAR_BETA1)};
  state_output outputs[1 + MAX_STATES] = {{target->parameter, 0}};
  for (int state = 0; state < how->state_count; state++) {
    request.inputs[2 + state] = target->states[state];
    outputs[1 + state] = (state_output){target->states[state], how->states[state].flags};
  }
  launch_update(cx, &request, outputs, 1 + how->state_count);
  if (context_end(cx) == TFC_OK) {
    target->updates++;
    tensor_set_grad(target->parameter, NULL);
  }
}

tfc_status tfc_optimizer_step_at(const tfc_site *site, tfc_optimizer *optimizer) {
  context cx = CONTEXT(site);
  cx.phase = TFC_PHASE_OPTIMIZER;
  if (!optimizer)
    fail_on_null(&cx, "the optimizer");
  for (size_t i = 0; optimizer && i < optimizer->count; i++)
    if (optimizer->slots[i].parameter->grad)
      update(&cx, optimizer, &optimizer->slots[i]);
  return context_end(&cx);
}

tfc_status tfc_optimizer_set_rate_at(const tfc_site *site, tfc_optimizer *optimizer, double rate) {
  context cx = CONTEXT(site);
  if (need(&cx, optimizer, "the optimizer") && need_finite(&cx, "the rate", rate))
    optimizer->settings.rate = rate;
  return context_end(&cx);
}

void tfc_optimizer_free(tfc_optimizer *optimizer) {
  for (size_t i = 0; optimizer && i < optimizer->count; i++) {
    tensor_unref(optimizer->slots[i].parameter);
    for (int state = 0; state < MAX_STATES; state++)
      tensor_unref(optimizer->slots[i].states[state]);
  }
  free(optimizer);
}
