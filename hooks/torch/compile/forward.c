#include "hooks/torch/compile/forward.h"

#include "agent/api/process.h"

#include "hooks/torch/compile/backward.h"
#include "hooks/torch/compile/inputs.h"
#include "hooks/torch/compile/places.h"
#include "hooks/torch/compile/region.h"
#include "hooks/torch/compile/unseen.h"
#include "hooks/torch/compile/uses.h"
#include "hooks/torch/host.h"
#include "hooks/torch/modules.h"
#include "hooks/torch/nodes.h"
#include "hooks/torch/tensors.h"
#include "hooks/torch/training.h"

/* The frames of compiled code have no true lines, so a graph goes by the outermost call. */
static struct place place_of_call(struct torch_thread *thread) {
  struct place place = place_in_python(thread);
  if (thread->unnamed.module) {
    modules_read_running();
    place = place_in_python(thread);
  }
  if (context_of(thread)->compiled_call)
    place.site = context_of(thread)->compiled_call;
  return place;
}

/* As in eager code, a tensor is a weight from when the forward pass first computes with it. */
static void note_weights(const struct graph_run *run) {
  bool has_new_parameter = false;
  for (const struct kept_input *input = run->inputs; input < run->inputs + run->graph->input_count;
       input++) {
    const struct tensor *tensor = input->requires_grad ? tensor_of_object(input->value) : NULL;
    struct agent_view view;
    if (!tensor || torch_storage_find(tensor_storage(tensor)).has_role ||
        !tensor_is_trained_leaf(tensor) || !tensor_view(tensor, &view))
      continue;
    view_set_role(&view, AGENT_ROLE_WEIGHT, 0);
    has_new_parameter |= input->is_parameter;
  }
  if (has_new_parameter)
    modules_reread_all();
}

static void add_outputs(struct graph_op *region, py_object *results) {
  const struct graph_run *run = region->run;

  if (!region_make_room(region, py_length(results) + run->graph->input_count))
    return;
  PY_EACH (result, results)
    region_add_output(region, result, result_index);
  for (ssize_t i = 0; i < run->graph->input_count; i++)
    if (run->inputs[i].is_written)
      region_add_output(region, run->inputs[i].value, SOURCE_OF_INPUT(i));
  region->op.type.traits |= uses_traits_of(region);
}

static py_object *run_as_region(struct torch_thread *thread, py_object *capsule,
                                py_object *arguments) {
  struct graph_run *run = held_by(capsule);
  struct graph *graph = run->graph;
  struct graph_op region = {.run = run};
  if (!region_prepare(thread, &region, graph->input_count))
    return py.PyObject_Call(graph->compiled, arguments, NULL);
  for (ssize_t i = 0; i < graph->input_count; i++) {
    struct agent_view *view = region_add_input(thread, &region, run->inputs[i].value);
    if (view && run->inputs[i].is_written)
      view->flags = AGENT_VIEW_MUTABLE;
  }
  thread->is_hidden = true;
  inputs_keep(thread, run);
  uint64_t first_node = torch.next_sequence_number();
  region_begin(&region);
  py_object *result =
      py.PyErr_Occurred() ? NULL : py.PyObject_Call(graph->compiled, arguments, NULL);
  py_object *results = py_is(result, PY_LIST) || py_is(result, PY_TUPLE) ? py_tuple(result) : NULL;
  uint64_t next_node = torch.next_sequence_number();
  if (results) {
    inputs_note_changes(run);
    if (py_forgive())
      run->refusal = "its generators could not be read";
    add_outputs(&region, results);
  }
  region.op.type.traits |= next_node > first_node ? AGENT_OP_SAVES : 0;
  region_end(&region);
  if (results)
    uses_report(thread, run, results);
  struct place place = run->place;
  if (results && next_node > first_node && !backward_watch(capsule, results, first_node)) {
    place.fused = true;
    note_refusal(place, agent_name_of("its back end does not compile the backward pass"));
    thread->region = (struct region){.place = place};
  }
  nodes_place(thread, next_node, place);
  thread->is_hidden = false;
  if (result && py.PyErr_Occurred()) /* a Ctrl-C */
    py_temporary(result);
  return py.PyErr_Occurred() ? NULL : result;
}

static agent_name refusal_of_class(const char *class) {
  char reason[200];
  struct text text = TEXT_OVER(reason);
  text_addf(&text, "it takes a %s, and only plain tensors and numbers can be copied", class);
  return agent_name_of(reason);
}

static py_object *run_watched(struct torch_thread *thread, py_object *capsule,
                              py_object *arguments) {
  struct graph_run *run = held_by(capsule);
  struct graph *graph = run->graph;
  const char *odd_class = inputs_read(run, arguments);
  run->place = place_of_call(thread);
  run->is_in_optimizer = context_of(thread)->in_optimizer;
  if (run->is_in_optimizer)
    training_read_compiled_optimizer();
  else if (torch.grad_mode_enabled())
    note_weights(run);
  if (!graph->has_run) {
    graph->has_run = true;
    graph->first_scope = run->place.scope;
    graph->first_weight = places_first_weight(run);
  }
  if (!graph->refusal && !odd_class)
    return run_as_region(thread, capsule, arguments);
  agent_name refusal = graph->refusal ? graph->refusal : refusal_of_class(odd_class);
  py_object *result = unseen_run(thread, run->place, refusal, graph->compiled, arguments);
  for (ssize_t i = 0; result && i < graph->input_count; i++)
    if (run->inputs[i].is_written &&
        (!run->inputs[i].requires_grad || !torch.grad_mode_enabled() || run->is_in_optimizer))
      unseen_note_update(thread, tensor_of_object(run->inputs[i].value));
  return result;
}

py_object *forward_run(py_object *owner, py_object *arguments, py_object *keywords) {
  struct graph *graph = held_by(owner);
  struct torch_thread *thread = this_thread();
  size_t mark = py_mark();
  /* While it compiles, DDP runs each part of a graph on fake tensors. */
  bool is_watched = thread_sees_ops(thread) && !thread->compile_depth && agent_is_recording() &&
                    !py_length(keywords) && graph->constants &&
                    py_length(arguments) == graph->argument_count;
  py_object *capsule = is_watched ? graph_run_new(owner) : NULL;
  py.PyErr_Clear();
  py_object *result = capsule ? run_watched(thread, capsule, arguments)
                              : py.PyObject_Call(graph->compiled, arguments, keywords);
  py_unwind(mark);
  return result;
}
