#include "hooks/torch/guard/region.h"

#include "hooks/torch/guard/rerun.h"
#include "hooks/torch/host.h"
#include "hooks/torch/openmp.h"
#include "hooks/torch/tensors.h"

#include <stdlib.h>

void guard_region_prepare(struct guard_region *region, const struct model_call *call,
                          enum phase phase, py_object *calls) {
  static agent_name name, backward_name;
  if (!name) {
    name = agent_name_of("Module.forward");
    backward_name = agent_name_of("Module.backward");
  }
  uint32_t traits = AGENT_OP_REGION | AGENT_OP_REPLAYS_HERE;
  if (phase == PHASE_BACKWARD)
    traits |= AGENT_OP_ACCUMULATES;
  else
    traits |= call->model->traits | (call->place.in_model ? AGENT_OP_IN_MODEL : 0);
  *region = (struct guard_region){
      .op = {.host = &torch_host,
             .type = {phase == PHASE_BACKWARD ? backward_name : name, .traits = traits},
             .phase = phase,
             .site = call->place.site,
             .scope = call->place.scope,
             .graph = call->model->number,
             .replay = rerun_region},
      .calls = calls};
}

static bool read_floats(const struct tensor *tensor, struct agent_view *view, bool *first_sight) {
  view->flags = view->group = 0;
  if (!tensor || !tensor_read(tensor, tensor_form(tensor), view) || !view_is_float(view))
    return false;
  view_identify(view, first_sight);
  return true;
}

void guard_region_add_input(struct guard_region *region, const struct tensor *tensor,
                            uint32_t flags) {
  struct agent_view *view = APPEND(region->inputs);
  if (view && read_floats(tensor, view, &(bool){0}))
    view->flags = flags;
  else
    region->inputs.count -= view != NULL;
}

void guard_region_add_output(struct guard_region *region, const struct tensor *tensor,
                             uint32_t flags, struct output_source source) {
  struct agent_view *view = APPEND(region->outputs);
  struct output_source *place;
  bool first_sight = false;
  if (!view || !read_floats(tensor, view, &first_sight) || !(place = APPEND(region->sources))) {
    region->outputs.count -= view != NULL;
    return;
  }
  *place = source;
  view->flags = flags | (first_sight ? AGENT_VIEW_FRESH : 0);
  for (size_t i = 0; !first_sight && !source.tensor && i < region->inputs.count; i++)
    view->flags |= region->inputs.items[i].storage.id == view->storage.id ? AGENT_VIEW_ALIAS : 0;
}

void guard_region_begin(struct guard_region *region) {
  region->op.inputs = region->inputs.items;
  region->op.input_count = (uint32_t)region->inputs.count;
  agent_op_begin(&region->op);
  openmp_op_begins();
}

void guard_region_end(struct guard_region *region) {
  for (size_t i = 0; i < region->inputs.count; i++)
    view_drop_if_stale(&region->inputs.items[i]);
  region->op.outputs = region->outputs.items;
  region->op.output_count = (uint32_t)region->outputs.count;
  void *state = py.PyEval_SaveThread();
  enum agent_action action = agent_op_end(&region->op);
  py.PyEval_RestoreThread(state);
  raise_if_stop(action);
  free(region->inputs.items);
  free(region->outputs.items);
  free(region->sources.items);
}
