#include "hooks/torch/compile/inputs.h"

#include "hooks/torch/compile/generators.h"
#include "hooks/torch/compile/nodes.h"
#include "hooks/torch/tensors.h"

#include <string.h>

/* Copying more at every run would be felt. A compiled optimizer writes all of its state. */
#define MOST_BYTES_COPIED (1 << 20)
#define NO_ROOM "its inputs did not fit in TFC_REPLAY_SIZE"

long inputs_version(py_object *tensor) {
  long version = py_integer(py_get(tensor, "_version"));
  return py_forgive() ? -1 : version;
}

py_object *inputs_clone(struct torch_thread *thread, py_object *tensor) {
  thread->is_hidden = false;
  thread->traits = AGENT_OP_IN_REPLAY | AGENT_OP_STANDS_IN;
  py_object *copy = py_call(tensor, "clone", "()");
  thread->traits = 0;
  thread->is_hidden = true;
  return copy;
}

py_object *inputs_stand_in(struct torch_thread *thread, py_object *tensor) {
  return inputs_clone(thread, py_call(tensor, "detach", "()"));
}

static uint64_t bytes_of(py_object *tensor) {
  const void *storage = tensor_storage(tensor_of_object(tensor));
  return storage ? FIELD(uint64_t, storage, layout.storage_bytes) : 0;
}

/* Running statistics are vectors with no gradient. */
static bool may_be_statistic(const struct kept_input *input, const struct agent_view *view) {
  return view->rank == 1 && view_is_float(view) && !input->requires_grad && !input->is_parameter;
}

const char *inputs_read(struct graph_run *run, py_object *arguments) {
  const char *odd_class = NULL;
  for (ssize_t i = 0; i < run->graph->input_count; i++) {
    struct kept_input *input = &run->inputs[i];
    struct agent_view view;
    ssize_t constant = i - run->graph->argument_count;
    input->value =
        py_keep(constant < 0 ? py_item(arguments, i) : py_item(run->graph->constants, constant));
    const char *class = py_class_name(input->value);
    const struct tensor *tensor = tensor_of_object(input->value);
    input->is_parameter = !strcmp(class, "Parameter");
    input->is_tensor = tensor && tensor_read(tensor, tensor_form(tensor), &view);
    if (input->is_tensor ? tensor_form(tensor) != TENSOR_DENSE ||
                               !(input->is_parameter || is_among(class, "Tensor Buffer"))
                         : !is_among(class, "int float bool NoneType"))
      odd_class = class;
    if (!input->is_tensor)
      continue;
    input->requires_grad = torch.requires_grad(tensor);
    input->is_written =
        run->graph->uses[i] || (run->graph->has_statistics && may_be_statistic(input, &view));
    if (view.device == DEVICE_CUDA) {
      run->is_on_gpu = true;
      run->gpu = (int32_t)view.device_index;
    }
  }
  return odd_class;
}

static bool reserve(struct graph_run *run, uint64_t bytes) {
  bool has_room = agent_replay_reserve(bytes);
  run->reserved_bytes += has_room ? bytes : 0;
  return has_room;
}

static void copy_written(struct torch_thread *thread, struct graph_run *run) {
  struct kept_input *end = run->inputs + run->graph->input_count;
  uint64_t bytes = 0;
  for (struct kept_input *input = run->inputs; input < end; input++)
    bytes += input->is_written ? bytes_of(input->value) : 0;
  if (!bytes || bytes > MOST_BYTES_COPIED || !reserve(run, bytes))
    return;
  for (struct kept_input *input = run->inputs; input < end; input++)
    if (input->is_written)
      input->copy = py_keep(inputs_stand_in(thread, input->value));
}

static void keep_modes(struct graph_run *run) {
  static const char *const devices[] = {AUTOCAST_DEVICES};
  py_object *package = py_import("torch");
  for (size_t i = 0; i < ARRAY_LENGTH(devices); i++)
    if (py_is_true(py_call(package, "is_autocast_enabled", "(s)", devices[i])))
      run->autocast_types[i] = py_keep(py_call(package, "get_autocast_dtype", "(s)", devices[i]));
  py_object *generators = run->graph->generators ? run->graph->generators : generators_all();
  if (py_length(generators) && (run->before = py_keep(generators_states(generators))))
    run->generators = py_keep(generators);
}

void inputs_keep(struct torch_thread *thread, struct graph_run *run) {
  run->has_grad_mode = torch.grad_mode_enabled();
  for (struct kept_input *input = run->inputs; input < run->inputs + run->graph->input_count;
       input++) {
    const struct tensor *tensor = input->is_tensor ? tensor_of_object(input->value) : NULL;
    if (input->is_written)
      input->version = inputs_version(input->value);
    if (tensor && !input->is_parameter)
      input->users = tensor_user_count(tensor);
    if (input->requires_grad && !tensor_is_trained_leaf(tensor)) {
      input->grad_fn = py_keep(py_get(input->value, "grad_fn"));
      input->output_nr = py_integer(py_get(input->value, "output_nr"));
    }
  }
  if (!agent_replay_reserve(0)) {
    run->refusal = NO_ROOM;
    return;
  }
  copy_written(thread, run);
  keep_modes(run);
  if (py_forgive())
    run->refusal = "its inputs could not be copied";
}

void inputs_note_changes(struct graph_run *run) {
  struct graph *graph = run->graph;
  for (ssize_t i = 0; i < graph->input_count; i++) {
    struct kept_input *input = &run->inputs[i];
    /* An example may have been written by another part of a split graph. */
    if (graph->uses[i] == INPUT_WRITTEN && input->is_written && input->version >= 0 &&
        (input->requires_grad || input->is_parameter || !graph->has_statistics))
      input->is_written = inputs_version(input->value) != input->version;
    if (input->is_written && !input->copy)
      run->doubt = "it wrote over inputs that are too large to copy at every call";
  }
  if (!run->generators)
    return;
  run->after = py_keep(generators_states(run->generators));
  if (!graph->generators)
    graph->generators = py_keep(py_tuple(generators_moved_since(run->generators, run->before)));
}

/* A tensor that the graph has written may lead to the node, which would then never be freed. So
 * only what is trained is held itself. What autograd has saved anyway costs nothing. */
void inputs_keep_for_backward(struct graph_run *run) {
  struct kept_input *end = run->inputs + run->graph->input_count;
  uint64_t bytes = 0;
  for (struct kept_input *input = run->inputs; input < end; input++)
    if (input->is_tensor && !input->is_parameter &&
        tensor_user_count(tensor_of_object(input->value)) <= input->users)
      bytes += bytes_of(input->value);
  if (!run->refusal && !reserve(run, bytes))
    run->refusal = NO_ROOM;
  for (struct kept_input *input = run->inputs; input < end; input++) {
    if (!input->is_tensor || input->is_parameter)
      continue;
    py_object *held = input->value;
    if (!run->refusal && (!input->requires_grad || input->grad_fn))
      held = py_call(held, "detach", "()");
    input->version = inputs_version(held);
    py_temporary(input->value);
    input->value = py_keep(held && !run->refusal ? held : py.none);
  }
  if (py_forgive())
    run->refusal = "its inputs could not be kept";
}
