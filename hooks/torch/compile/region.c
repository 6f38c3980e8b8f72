#include "hooks/torch/compile/region.h"

#include "hooks/torch/compile/replay.h"
#include "hooks/torch/compile/unseen.h"
#include "hooks/torch/host.h"
#include "hooks/torch/openmp.h"
#include "hooks/torch/tensors.h"

#include <stdlib.h>

bool region_prepare(struct torch_thread *thread, struct graph_op *region, size_t input_count) {
  const struct graph_run *run = region->run;
  struct place unused;
  region->op = op_here(
      thread, (struct agent_op_type){compiled_op_name(), .traits = AGENT_OP_REGION}, &unused);
  region->op.site = run->place.site;
  region->op.graph = run->graph->id;
  region->op.replay = replay_graph;
  region->op.inputs = agent_needs(malloc((input_count + 1) * sizeof(struct agent_view)));
  return region->op.inputs;
}

struct agent_view *region_add_input(struct torch_thread *thread, struct graph_op *region,
                                    py_object *value) {
  struct agent_view *view = &region->op.inputs[region->op.input_count];
  if (!unseen_view(thread, tensor_of_object(value), view))
    return NULL;
  region->op.input_count++;
  return view;
}

void region_begin(struct graph_op *region) {
  agent_op_begin(&region->op);
  openmp_op_begins();
}

bool region_make_room(struct graph_op *region, size_t output_count) {
  struct agent_op *op = &region->op;
  op->outputs = agent_needs(malloc((output_count + 1) * (sizeof *op->outputs + sizeof(ssize_t))));
  region->sources = op->outputs ? (ssize_t *)(op->outputs + output_count) : NULL;
  return op->outputs;
}

static bool is_view_of_input(const struct agent_op *op, const struct agent_view *output) {
  for (uint32_t i = 0; i < op->input_count; i++)
    if (op->inputs[i].storage.id == output->storage.id)
      return true;
  return false;
}

/* Memory that has been seen before may still be new to this run, as that of a CUDA graph is. */
struct agent_view *region_add_output(struct graph_op *region, py_object *value, ssize_t source) {
  struct agent_op *op = &region->op;
  struct agent_view *view = &op->outputs[op->output_count];
  const struct tensor *tensor = tensor_of_object(value);
  bool first_sight = false;
  *view = (struct agent_view){0};
  if (!tensor || !tensor_read(tensor, tensor_form(tensor), view))
    return NULL;
  view_identify(view, &first_sight);
  bool is_written_input = source < 0;
  view->flags = is_written_input             ? AGENT_VIEW_UPDATED
                : first_sight                ? AGENT_VIEW_FRESH
                : is_view_of_input(op, view) ? AGENT_VIEW_ALIAS
                                             : 0;
  region->sources[op->output_count++] = source;
  return view;
}

void region_end(struct graph_op *region) {
  struct agent_op *op = &region->op;
  for (struct agent_view *input = op->inputs; input < op->inputs + op->input_count; input++)
    view_drop_if_stale(input);
  /* Compiled code keeps some checks of its ops, so it may have died of a value inside it. */
  bool may_have_refused = py.PyErr_Occurred() && region->run->graph->asserting_op &&
                          py.PyErr_ExceptionMatches(py_global("builtins", "RuntimeError"));
  void *state = py.PyEval_SaveThread();
  if (may_have_refused)
    agent_sink(AGENT_SINK_FAILED, op);
  enum agent_action action = agent_op_end(op);
  py.PyEval_RestoreThread(state);
  raise_if_stop(action);
  free(op->inputs);
  free(op->outputs);
}
