#include "hooks/torch/compiled.h"

#include "hooks/kit/sites.h"
#include "hooks/torch/host.h"
#include "hooks/torch/known_code.h"
#include "hooks/torch/nodes.h"
#include "hooks/torch/openmp.h"
#include "hooks/torch/tensors.h"
#include "hooks/torch/training.h"

/* Its operands are still to be set. */
static struct agent_op op_of(const struct region *region) {
  static _Atomic agent_name name;
  if (!name)
    name = agent_name_of("torch.compile");
  return (struct agent_op){
      .host = &torch_host,
      .type.name = name,
      .forward = region->node,
      .phase = region->node.name ? PHASE_BACKWARD : PHASE_FORWARD,
      .site = region->place.site,
      .scope = region->place.scope,
  };
}

/* `input` may be NULL. */
static void report_write(const struct region *region, struct agent_op op, struct agent_view *input,
                         struct agent_view output) {
  op.inputs = input;
  op.input_count = input != NULL;
  op.outputs = &output;
  op.output_count = 1;
  openmp_op_begins();
  raise_if_stop(agent_region(AGENT_REGION_WROTE, region->place.site, op));
}

/* ---- Who made it ---- */

static bool claim_for(const struct torch_thread *thread, struct region region, bool is_certain,
                      struct agent_view view) {
  if (!region.place.site || !torch_storage_owns_memory(view_storage(&view)))
    return false;
  struct place maker = nodes_find_maker(thread, view.handle);
  if (maker.fused) {
    region = (struct region){.place = maker};
    is_certain = true;
  }
  struct agent_op op = op_of(&region);

  if (!is_certain && region.guessed_site)
    op.site = region.guessed_site;
  view.flags = AGENT_VIEW_FRESH;
  view.group = 0;
  report_write(&region, op, NULL, view);
  return true;
}

bool compiled_claim(struct torch_thread *thread, const struct agent_view *view) {
  return claim_for(thread, thread->region, context_of(thread)->place.fused, *view);
}

static bool read_value(struct torch_thread *thread, const struct value *value,
                       const struct region *maker, struct agent_view *view) {
  bool first_sight = false;
  *view = (struct agent_view){0};
  if (value->tag != layout.tensor_tag ||
      !tensor_read(value->tensor, tensor_form(value->tensor), view) || !view_is_float(view))
    return false;
  view_identify(view, &first_sight);
  if (first_sight)
    claim_for(thread, *maker, false, *view);
  return true;
}

void compiled_claim_gradients(struct torch_thread *thread, struct values gradients) {
  struct agent_view view;
  if (thread->region.node.name)
    for (const struct value *value = gradients.begin; value < gradients.end; value++)
      read_value(thread, value, &thread->region, &view);
}

/* ---- Regions ---- */

static bool mark_guessed(const struct python_frame *frame, struct agent_frame *described,
                         void *unused) {
  (void)frame, (void)unused;
  described->guessed = true;
  return true;
}

void compiled_region_begins(struct torch_thread *thread) {
  struct python_frame frame;
  struct region region = {.place = context_of(thread)->place};
  /* Where regions take turns, a result with no autograd node may be from either. */
  if (thread->region.place.site && thread->region.place.site != region.place.site &&
      python_innermost_frame(&frame))
    region.guessed_site = python_site_from(frame, 1, mark_guessed, NULL);
  thread->earlier_region = thread->region;
  thread->region = region;
  agent_region(AGENT_REGION_BEGINS, region.place.site, op_of(&region));
}

/* Which inputs a graph writes cannot be seen. Running statistics are vectors with no gradient. */
static void note_if_statistic(struct torch_thread *thread, const struct agent_view *input) {
  const struct tensor **slot;
  if (input->rank == 1 && !torch.requires_grad(input->handle) &&
      (slot = APPEND(thread->graph_statistics)))
    *slot = input->handle;
}

void compiled_graph_begins(struct torch_thread *thread, struct values inputs) {
  const struct context *context = context_of(thread);
  struct call *scratch = &thread->call; /* no op is in flight */
  struct agent_view view, *slot;
  if (context->in_backward)
    thread->region = (struct region){.place = context->place, .node = context->node};
  scratch->inputs.count = thread->graph_statistics.count = 0;
  for (const struct value *value = inputs.begin; value < inputs.end; value++)
    if (read_value(thread, value, &thread->earlier_region, &view) &&
        (slot = APPEND(scratch->inputs))) {
      *slot = view;
      if (!context->in_backward && view.handle == value->tensor)
        note_if_statistic(thread, &view);
    }
  struct agent_op op = op_of(&thread->region);
  op.inputs = scratch->inputs.items;
  op.input_count = (uint32_t)scratch->inputs.count;
  raise_if_stop(agent_region(AGENT_REGION_READ, context->place.site, op));

  thread->earlier_region = thread->region;
}

void compiled_graph_ends(struct torch_thread *thread) {
  while (thread->graph_statistics.count) {
    const struct tensor *tensor = thread->graph_statistics.items[--thread->graph_statistics.count];
    struct agent_view old, updated;
    if (!tensor_view(tensor, &old))
      continue;
    updated = old;
    old.flags = AGENT_VIEW_MUTABLE;
    updated.flags = AGENT_VIEW_UPDATED;
    report_write(&thread->region, op_of(&thread->region), &old, updated);
  }
}

/* ---- Optimizers ---- */

static bool report_update(py_object *weight, void *region) {
  struct agent_view gradient, updated;
  if (!tensor_view(tensor_gradient_of(weight), &gradient) ||
      !tensor_view(tensor_of_object(weight), &updated))
    return true;
  updated.flags = AGENT_VIEW_UPDATED;
  updated.role = AGENT_ROLE_WEIGHT;
  struct agent_op op = op_of(region);
  op.phase = PHASE_OPTIMIZER;
  report_write(region, op, &gradient, updated);
  return true;
}

void compiled_step_ends(struct torch_thread *thread) {
  if (py.PyGILState_Check())
    training_visit_compiled_weights(report_update, &thread->region);
  agent_progress(AGENT_OPTIMIZER_ENDS, NULL);
}

bool compiled_switch_off(void) {
  if (!py_global("torch._dynamo.eval_frame", "OptimizedModule"))
    return false;
  /* As torch.compiler.set_stance() does. TORCH_COMPILE_DISABLE makes fullgraph=True fail. */
  py_object *stance = py_global("torch._dynamo.eval_frame", "_stance");
  py_object *eager = py.Py_BuildValue("s", "force_eager");
  if (!stance || py.PyObject_SetAttrString(stance, "stance", eager))
    agent_unwatched("the inside of torch.compile regions (TFC_UNFUSE does not know this release)",
                    "set TORCH_COMPILE_DISABLE=1");
  py.Py_DecRef(eager);
  py.PyErr_Clear();
  return true;
}
