#include "hooks/torch/training.h"

#include "common/settings/options.h"
#include "hooks/kit/calls.h"
#include "hooks/kit/deferred.h"
#include "hooks/kit/sites.h"
#include "hooks/torch/guard/guard.h"
#include "hooks/torch/host.h"
#include "hooks/torch/known_code.h"
#include "hooks/torch/modules.h"
#include "hooks/torch/tensors.h"

#include <math.h>
#include <string.h>

static AGENT_THREAD_LOCAL const void *stepping;

struct step_call {
  py_object *optimizer, *arguments, *keywords;
};

/* The tuple and the dict are the frame's own, so reading them needs no GIL. */
static struct step_call step_call_of(const struct python_frame *frame) {
  py_object *arguments = python_frame_variable(frame, 0);
  if (!py_is(arguments, PY_TUPLE) || !py.PyTuple_Size(arguments))
    return (struct step_call){0};
  return (struct step_call){py.PyTuple_GetItem(arguments, 0), arguments,
                            python_frame_variable(frame, 1)};
}

static struct step_call running_step(void) {
  struct python_frame frame;
  return known_code_frame(KNOWN_CODE_OPTIMIZER_STEP, &frame) ? step_call_of(&frame)
                                                             : (struct step_call){0};
}

void training_visit_weights(py_object *optimizer, weight_visitor *visit, void *context) {
  py_object *groups = py_own_attribute(optimizer, "param_groups");
  for (ssize_t i = 0; py_is(groups, PY_LIST) && i < py.PyList_Size(groups); i++) {
    py_object *group = py.PyList_GetItem(groups, i);
    py_object *weights = py_is(group, PY_DICT) ? py.PyDict_GetItemString(group, "params") : NULL;
    for (ssize_t j = 0; py_is(weights, PY_LIST) && j < py.PyList_Size(weights); j++)
      if (!visit(py.PyList_GetItem(weights, j), context))
        return;
  }
}

/* All zero for what is not a tensor, or has not been seen. */
static struct known_storage known_storage_of(const struct tensor *tensor) {
  const void *storage = tensor ? tensor_storage(tensor) : NULL;
  return storage ? torch_storage_find(storage) : (struct known_storage){0};
}

static agent_name name_of_weight(py_object *weight) {
  struct agent_view view;
  agent_name name = 0;
  if (tensor_view(tensor_of_object(weight), &view))
    agent_role_of(&view, &name);
  return name;
}

static bool mark_weight(py_object *weight, void *has_unnamed) {
  const struct tensor *tensor = tensor_of_object(weight);
  struct agent_view view;
  if (known_storage_of(tensor).is_optimized || !tensor_view(tensor, &view))
    return true;
  agent_name name;
  if (!agent_role_of(&view, &name))
    view_set_role(&view, AGENT_ROLE_WEIGHT, 0);
  *(bool *)has_unnamed |= !name && view.storage.bytes;
  struct known_storage known = torch_storage_find(view_storage(&view));
  agent_progress(AGENT_MODEL_BEGINS, NULL);
  known.is_optimized = true;
  torch_storage_update(view_storage(&view), known);
  return true;
}

/* "0.weight (exp_avg_sq)" */
static agent_name name_of_state(py_object *weight, py_object *key) {
  char name[400];
  struct text text = TEXT_OVER(name);
  agent_name owner = name_of_weight(weight);
  text_add(&text, owner ? agent_text_of(owner) : "a weight");
  if (py_string(key))
    text_addf(&text, " (%s)", py_string(key));
  return agent_name_of(name);
}

static void mark_state(py_object *states) {
  py_object *weight, *state, *key, *value;
  struct agent_view view;
  for (ssize_t i = 0; py_is(states, PY_DICT) && py.PyDict_Next(states, &i, &weight, &state);)
    for (ssize_t j = 0; py_is(state, PY_DICT) && py.PyDict_Next(state, &j, &key, &value);) {
      const struct tensor *tensor = tensor_of_object(value);
      if (!known_storage_of(tensor).has_role && tensor_view(tensor, &view))
        view_set_role(&view, AGENT_ROLE_OPTIMIZER_STATE, name_of_state(weight, key));
    }
}

static bool check_gradient(py_object *weight, void *unused) {
  struct agent_view view;
  (void)unused;
  return !tensor_view(tensor_gradient_of(weight), &view) ||
         !check_in_python(AGENT_SINK_STATE, "Optimizer.step", name_of_weight(weight), &view);
}

static bool note_if_no_gradient(py_object *weight, void *unused) {
  const struct tensor *tensor = tensor_of_object(weight), *gradient = tensor_gradient_of(weight);
  struct agent_view view;
  (void)unused;
  if (tensor && (!gradient || tensor_form(gradient) == TENSOR_NOTHING) &&
      tensor_is_trained_leaf(tensor) && tensor_view(tensor, &view) && view.storage.bytes)
    agent_no_gradient(&(struct agent_op){.host = &torch_host,
                                         .type.name = agent_name_of("Optimizer.step"),
                                         .site = python_site(),
                                         .inputs = &view,
                                         .input_count = 1});
  return true;
}

/* ---- Settings that are not finite ---- */

AGENT_THREAD_LOCAL agent_name training_bad_setting;

/* A scheduler knows its optimizer, and not the other way round. */
static void add_scheduler(struct text *text, py_object *optimizer) {
  py_object *base = py_global("torch.optim.lr_scheduler", "LRScheduler");
  PY_EACH (object, base && py_own_attribute(optimizer, "step")
                       ? py_call(py_import("gc"), "get_objects", "()")
                       : NULL) {
    if (py.PyType_IsSubtype(py_type(object), base) &&
        py_own_attribute(object, "optimizer") == optimizer) {
      text_addf(text, ", as its scheduler (%s) has set it", py_class_name(object));
      return;
    }
  }
}

static void find_bad_setting(py_object *optimizer) {
  py_object *groups = py_own_attribute(optimizer, "param_groups"), *group, *key, *value;
  for (ssize_t i = 0; py_is(group = py_at(groups, i), PY_DICT); i++) {
    for (ssize_t at = 0; py.PyDict_Next(group, &at, &key, &value);) {
      if (!py.PyType_IsSubtype(py_type(value), py.float_type) ||
          isfinite(py.PyFloat_AsDouble(value)) || !py_string(key) ||
          !has_word("lr weight_decay eps momentum", py_string(key)))
        continue;
      if (training_bad_setting)
        return;
      char name[256];
      struct text text = TEXT_OVER(name);
      bool is_rate = !strcmp(py_string(key), "lr");
      text_addf(&text, "the %s of parameter group %zd is ",
                is_rate ? "learning rate" : py_string(key), i);
      text_add_number(&text, py.PyFloat_AsDouble(value));
      size_t mark = py_mark();
      if (is_rate)
        add_scheduler(&text, optimizer);
      py_unwind(mark);
      training_bad_setting = agent_name_of(name);
      return;
    }
  }
  training_bad_setting = 0;
}

static bool has_closure(struct step_call call) {
  py_object *value =
      py.PyTuple_Size(call.arguments) > 1 ? py.PyTuple_GetItem(call.arguments, 1) : NULL;
  py_object *key;
  ssize_t position = 0;
  if (!value && py_is(call.keywords, PY_DICT))
    py.PyDict_Next(call.keywords, &position, &key, &value);
  return value && strcmp(py_class_name(value), "NoneType") != 0;
}

/* A closure has yet to compute the gradients, and a fused optimizer that is told of an overflow
 * skips the step by itself. */
static bool will_apply_gradients(struct step_call call) {
  return !has_closure(call) && !py_own_attribute(call.optimizer, "found_inf");
}

static void read_step(struct step_call call) {
  if (!call.optimizer)
    return;
  bool has_unnamed = false;
  training_visit_weights(call.optimizer, mark_weight, &has_unnamed);
  if (has_unnamed)
    modules_reread_all();
  mark_state(py_own_attribute(call.optimizer, "state"));
  find_bad_setting(call.optimizer);
  if (agent_checks_weights() && !has_closure(call))
    training_visit_weights(call.optimizer, note_if_no_gradient, NULL);
  if (options_get()->check_numerics == CHECK_STOP && will_apply_gradients(call))
    training_visit_weights(call.optimizer, check_gradient, NULL);
}

static void read_optimizer(void) {
  struct step_call call = running_step();
  if (!call.optimizer || !will_apply_gradients(call) || !guard_begin_update(call.optimizer))
    read_step(call);
}

bool training_optimizer_begins(void) {
  struct step_call call = running_step();
  stepping = call.optimizer ? (const void *)call.optimizer : &stepping;
  agent_progress(AGENT_OPTIMIZER_BEGINS, NULL);
  guard_start_soon();
  python_defer(read_optimizer);
  return call.optimizer && has_closure(call);
}

void training_optimizer_ends(void) {
  agent_progress(AGENT_OPTIMIZER_ENDS, stepping);
}

/* The compiler rewrites the step's code, but keeps its file, name and arguments. */
static struct step_call compiled_step(void) {
  struct python_frame frame, original = {.code = known_code(KNOWN_CODE_OPTIMIZER_STEP)};
  for (bool more = original.code && python_innermost_frame(&frame); more;
       more = python_outer_frame(&frame))
    if (python_frame_file(&frame) == python_frame_file(&original) &&
        python_frame_function(&frame) == python_frame_function(&original))
      return step_call_of(&frame);
  return (struct step_call){0};
}

bool training_is_in_compiled_step(void) {
  return compiled_step().optimizer;
}

void training_read_compiled_optimizer(void) {
  read_step(compiled_step());
}

void training_visit_compiled_weights(weight_visitor *visit, void *context) {
  training_visit_weights(compiled_step().optimizer, visit, context);
}
