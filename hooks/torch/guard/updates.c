/* An optimizer's step cannot be run again, since it overwrites its state. So it is hidden only
 * where it cannot go wrong: one of PyTorch's own, with sane settings, on gradients that are finite
 * and small. The weights are checked after it all the same. */
#include "hooks/kit/calls.h"
#include "hooks/torch/guard/guard.h"
#include "hooks/torch/host.h"
#include "hooks/torch/openmp.h"
#include "hooks/torch/tensors.h"
#include "hooks/torch/training.h"

#include <string.h>

#define LARGEST_SETTING 1e6

static bool is_sane(py_object *group) {
  py_object *key, *value;
  for (ssize_t i = 0; py_is(group, PY_DICT) && py.PyDict_Next(group, &i, &key, &value);) {
    bool is_float = strstr(py_class_name(value), "float"),
         is_eps = py_string(key) && !strcmp(py_string(key), "eps");
    double number = is_float || (is_eps && py_is(value, PY_INT)) ? py.PyFloat_AsDouble(value) : 1;
    if (!__builtin_isless(__builtin_fabs(number), LARGEST_SETTING) || (is_eps && number < 1e-30))
      return false;
  }
  return true;
}

/* A hook may write anything. */
static bool is_plain(py_object *optimizer) {
  static const char *const hooks[][2] = {
      {"_optimizer_step_pre_hooks", "_global_optimizer_pre_hooks"},
      {"_optimizer_step_post_hooks", "_global_optimizer_post_hooks"}};
  if (!starts_with(py_text(py_get(py_type(optimizer), "__module__")), "torch.optim."))
    return false;
  for (size_t i = 0; i < ARRAY_LENGTH(hooks); i++)
    if (py_length(py_own_attribute(optimizer, hooks[i][0])) ||
        py_length(py_global("torch.optim.optimizer", hooks[i][1])))
      return false;
  PY_EACH (group, py_own_attribute(optimizer, "param_groups"))
    if (!is_sane(group))
      return false;
  return true;
}

struct gathering {
  struct call *call; /* the thread's, which no op is using: gradients go in its inputs */
  bool is_suitable;
};

static bool add_weight(py_object *object, void *context) {
  struct gathering *gathering = context;
  const struct tensor *gradient = tensor_gradient_of(object);
  if (!gradient || tensor_form(gradient) == TENSOR_NOTHING)
    return true;
  struct agent_view *of_gradient = APPEND(gathering->call->inputs),
                    *weight = APPEND(gathering->call->outputs);
  return gathering->is_suitable =
             of_gradient && weight && tensor_form(gradient) == TENSOR_DENSE &&
             tensor_view(gradient, of_gradient) && tensor_view(tensor_of_object(object), weight) &&
             weight->dtype != DTYPE_F16 && torch_storage_find(view_storage(weight)).is_optimized;
}

bool guard_begin_update(py_object *optimizer) {
  struct torch_thread *thread = current_thread;
  if (!agent_step_is_guarded() || !thread_sees_ops(thread))
    return false;
  size_t mark = py_mark();
  struct call *call = &thread->call;
  struct gathering gathering = {call, false};
  call->inputs.count = call->outputs.count = 0;
  if (is_plain(optimizer))
    training_visit_weights(optimizer, add_weight, &gathering);
  py_unwind(mark);
  struct agent_op *op = &call->op;
  if (!gathering.is_suitable)
    return false;
  *op = op_here(thread,
                (struct agent_op_type){agent_name_of("Optimizer.step"),
                                       .traits = AGENT_OP_REGION | AGENT_OP_REPLAYS_HERE},
                &call->place);
  op->inputs = call->inputs.items;
  op->input_count = (uint32_t)call->inputs.count;
  if (!agent_are_moderate(op))
    return false;
  for (uint32_t i = 0; i < op->input_count; i++) {
    struct agent_view *weight = &call->outputs.items[i];
    weight->group = i + 1;
    op->inputs[i] = *weight;
    op->inputs[i].flags = AGENT_VIEW_MUTABLE;
    weight->flags = AGENT_VIEW_UPDATED;
    weight->role = AGENT_ROLE_WEIGHT;
  }
  agent_op_begin(op);
  openmp_op_begins();
  return thread->is_in_guarded_update = thread->is_hidden = true;
}

void guard_end_update(struct torch_thread *thread) {
  struct call *call = &thread->call;
  if (!thread->is_in_guarded_update)
    return;
  thread->is_in_guarded_update = thread->is_hidden = false;
  call->op.outputs = call->outputs.items;
  call->op.output_count = call->op.input_count;
  raise_if_stop(agent_op_end(&call->op));
}
