#include "hooks/torch/training.h"

#include "common/settings/options.h"
#include "hooks/kit/deferred.h"
#include "hooks/kit/sites.h"
#include "hooks/torch/host.h"
#include "hooks/torch/landmarks.h"
#include "hooks/torch/tensors.h"

#include <stdatomic.h>
#include <string.h>

/* For the whole process, since the backward pass may run on other threads than the optimizer. */
static struct {
  atomic_size_t weights_to_write;
  _Atomic(const void *) last_written, last_optimizer;
} loop;

static AGENT_THREAD_LOCAL const void *stepping;

#define GET(field) atomic_load_explicit(&(field), memory_order_relaxed)
#define SET(field, value) atomic_store_explicit(&(field), value, memory_order_relaxed)

/* ---- Steps ---- */

static void end_step(void) {
  SET(loop.weights_to_write, 0);
  SET(loop.last_written, NULL);
  agent_step();
}

void training_gradient_accumulated(void) {
  SET(loop.weights_to_write, GET(loop.weights_to_write) + 1);
}

void training_weight_written(const void *storage) {
  size_t left = GET(loop.weights_to_write);
  if (!left || GET(loop.last_written) == storage)
    return;
  SET(loop.last_written, storage);
  SET(loop.weights_to_write, left - 1);
  if (left == 1)
    end_step();
}

void training_graph_grows(void) {
  if (GET(loop.last_written))
    end_step();
}

void training_scale_updated(void) {
  if (GET(loop.weights_to_write))
    end_step();
}

/* Optimizers that share one backward pass share its step. */
void training_optimizer_ends(void) {
  const void *last = GET(loop.last_optimizer);
  if (GET(loop.weights_to_write) || !last || last == stepping) {
    SET(loop.last_optimizer, stepping);
    end_step();
  }
}

/* ---- The optimizer's weights and state ---- */

struct step_call {
  py_object *optimizer, *arguments, *keywords;
};

/* The tuple and the dict are the frame's own, so reading them needs no GIL. */
static struct step_call step_call_of(const struct python_frame *frame) {
  py_object *arguments = python_frame_variable(frame, 0);
  if (!object_is(arguments, TYPE_IS_TUPLE) || !py.PyTuple_Size(arguments))
    return (struct step_call){0};
  return (struct step_call){py.PyTuple_GetItem(arguments, 0), arguments,
                            python_frame_variable(frame, 1)};
}

static struct step_call running_step(void) {
  struct python_frame frame;
  return landmark_frame(LANDMARK_OPTIMIZER_STEP, &frame) ? step_call_of(&frame)
                                                         : (struct step_call){0};
}

static void visit_weights(py_object *optimizer, weight_visitor *visit, void *context) {
  py_object *groups = own_attribute(optimizer, "param_groups");
  for (ssize_t i = 0; object_is(groups, TYPE_IS_LIST) && i < py.PyList_Size(groups); i++) {
    py_object *group = py.PyList_GetItem(groups, i);
    py_object *weights =
        object_is(group, TYPE_IS_DICT) ? py.PyDict_GetItemString(group, "params") : NULL;
    for (ssize_t j = 0; object_is(weights, TYPE_IS_LIST) && j < py.PyList_Size(weights); j++) {
      const struct tensor *weight = tensor_of_object(py.PyList_GetItem(weights, j));
      if (weight && tensor_storage(weight) && !visit(weight, context))
        return;
    }
  }
}

static bool mark_weight(const struct tensor *weight, void *unused) {
  const void *storage = tensor_storage(weight);
  (void)unused;
  if (!torch_storage_find(storage).lasting)
    torch_storage_set_lasting(storage, LASTING_WEIGHT, 0);
  return true;
}

static const void *storage_of(py_object *object) {
  const struct tensor *tensor = tensor_of_object(object);
  return tensor ? tensor_storage(tensor) : NULL;
}

/* State goes by the name of its weight, which is what the user knows. */
static void mark_state(py_object *states) {
  py_object *weight, *state, *key, *value;
  for (ssize_t i = 0;
       object_is(states, TYPE_IS_DICT) && py.PyDict_Next(states, &i, &weight, &state);)
    for (ssize_t j = 0;
         object_is(state, TYPE_IS_DICT) && py.PyDict_Next(state, &j, &key, &value);) {
      const void *storage = storage_of(value), *owner;
      if (storage && !torch_storage_find(storage).lasting && (owner = storage_of(weight)))
        torch_storage_set_lasting(storage, LASTING_OPTIMIZER_STATE, torch_storage_find(owner).name);
    }
}

static bool check_gradient(const struct tensor *weight, void *unused) {
  const struct tensor *gradient = *torch.grad(weight);
  struct agent_view view = {0};
  bool first_sight;
  (void)unused;
  if (!tensor_read(gradient, tensor_form(gradient), &view))
    return true;
  view_identify(&view, &first_sight);
  struct agent_op reader = {
      .host = &torch_host,
      .type.name = agent_name_of("Optimizer.step"),
      .phase = PHASE_OPTIMIZER,
      .site = python_site(),
      .scope = torch_storage_find(tensor_storage(weight)).name,
      .inputs = &view,
      .input_count = 1,
  };
  return !obey(agent_sink(AGENT_SINK_STATE, &reader));
}

static bool has_closure(struct step_call call) {
  py_object *value =
      py.PyTuple_Size(call.arguments) > 1 ? py.PyTuple_GetItem(call.arguments, 1) : NULL;
  py_object *key;
  ssize_t position = 0;
  if (!value && object_is(call.keywords, TYPE_IS_DICT))
    py.PyDict_Next(call.keywords, &position, &key, &value);
  return value && strcmp(class_name(value), "NoneType") != 0;
}

/* A closure has yet to compute the gradients, and a fused optimizer that is told of an overflow
 * skips the step by itself. */
static bool will_apply_gradients(struct step_call call) {
  return !has_closure(call) && !own_attribute(call.optimizer, "found_inf");
}

static void read_optimizer(void) {
  struct step_call call = running_step();
  if (!call.optimizer)
    return;
  visit_weights(call.optimizer, mark_weight, NULL);
  mark_state(own_attribute(call.optimizer, "state"));
  if (options_get()->check_numerics == CHECK_STOP && will_apply_gradients(call))
    visit_weights(call.optimizer, check_gradient, NULL);
}

bool training_optimizer_begins(void) {
  struct step_call call = running_step();
  stepping = call.optimizer;
  python_defer(read_optimizer);
  return call.optimizer && has_closure(call);
}

/* The compiler rewrites the step's code, but keeps its file, name and arguments. */
static py_object *compiled_optimizer(void) {
  struct python_frame frame, original = {.code = landmark(LANDMARK_OPTIMIZER_STEP)};
  for (bool more = original.code && python_innermost_frame(&frame); more;
       more = python_outer_frame(&frame))
    if (python_frame_file(&frame) == python_frame_file(&original) &&
        python_frame_function(&frame) == python_frame_function(&original))
      return step_call_of(&frame).optimizer;
  return NULL;
}

bool training_is_in_compiled_step(void) {
  return compiled_optimizer();
}

void training_finish_compiled_step(weight_visitor *visit, void *context) {
  visit_weights(compiled_optimizer(), visit, context);
  if (GET(loop.weights_to_write))
    end_step();
}
