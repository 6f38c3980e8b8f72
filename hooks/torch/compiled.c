#include "hooks/torch/compiled.h"

#include "common/base/memo.h"
#include "hooks/kit/sites.h"
#include "hooks/torch/host.h"
#include "hooks/torch/landmarks.h"
#include "hooks/torch/nodes.h"
#include "hooks/torch/team.h"
#include "hooks/torch/tensors.h"
#include "hooks/torch/training.h"

#include <dlfcn.h>

static struct agent_op fused_op(const struct region *region) {
  static _Atomic agent_name name;
  if (!name)
    name = agent_name_of("torch.compile");
  return (struct agent_op){
      .host = &torch_host,
      .type = {.name = name, .traits = AGENT_OP_FUSED},
      .forward = region->node,
      .phase = region->node.name ? PHASE_BACKWARD : PHASE_FORWARD,
      .site = region->place.site,
      .scope = region->place.scope,
  };
}

/* Stands for all that the region's last run has read. */
static struct agent_view carrier_of(const struct torch_thread *thread, agent_site site) {
  return (struct agent_view){.dtype = DTYPE_CARRIER,
                             .storage.id = hash_combine((uintptr_t)thread, site) | 1};
}

static void run(struct agent_op op, struct agent_view *inputs, size_t input_count,
                struct agent_view output) {
  op.inputs = inputs;
  op.input_count = (uint32_t)input_count;
  agent_op_begin(&op);
  team_op_begins();
  op.outputs = &output;
  op.output_count = 1;
  obey(agent_op_end(&op));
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
  struct agent_op op = fused_op(&region);
  struct agent_view carrier = carrier_of(thread, region.place.site);
  if (!is_certain && region.guessed_site)
    op.site = region.guessed_site;
  view.flags = AGENT_VIEW_FRESH;
  view.group = 0;
  run(op, &carrier, 1, view);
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
      !tensor_read(value->tensor, tensor_form(value->tensor), view) || !view_is_floating(view))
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
  run(fused_op(&region), NULL, 0, carrier_of(thread, region.place.site));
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
  view = carrier_of(thread, context->place.site);
  if ((slot = APPEND(scratch->inputs)))
    *slot = view;
  run(fused_op(&thread->region), scratch->inputs.items, scratch->inputs.count, view);
  thread->earlier_region = thread->region;
}

void compiled_graph_ends(struct torch_thread *thread) {
  while (thread->graph_statistics.count) {
    const struct tensor *tensor = thread->graph_statistics.items[--thread->graph_statistics.count];
    struct agent_view inputs[2] = {{0}, carrier_of(thread, thread->region.place.site)};
    bool first_sight;
    if (!tensor_read(tensor, tensor_form(tensor), inputs))
      continue;
    bool lasts = view_identify(inputs, &first_sight).lasting;
    struct agent_view output = inputs[0];
    inputs[0].flags = AGENT_VIEW_MUTABLE;
    output.flags = lasts ? AGENT_VIEW_STATE : 0;
    run(fused_op(&thread->region), inputs, ARRAY_LENGTH(inputs), output);
  }
}

/* ---- Optimizers ---- */

static bool report_update(const struct tensor *weight, void *region) {
  const struct tensor *gradient = *torch.grad(weight);
  struct agent_view input = {0}, output = {0};
  bool first_sight;
  if (!tensor_read(gradient, tensor_form(gradient), &input) ||
      !tensor_read(weight, tensor_form(weight), &output))
    return true;
  view_identify(&input, &first_sight);
  view_identify(&output, &first_sight);
  output.flags = AGENT_VIEW_STATE;
  struct agent_op op = fused_op(region);
  op.phase = PHASE_OPTIMIZER;
  run(op, &input, 1, output);
  return true;
}

void compiled_step_ends(struct torch_thread *thread) {
  if (py.PyGILState_Check())
    training_finish_compiled_step(report_update, &thread->region);
}

bool compiled_switch_off(void) {
  int (*set_attribute)(py_object *, const char *, py_object *);
  struct symbol_binding binding = {"PyObject_SetAttrString", &set_attribute};
  if (!imported_global("torch._dynamo.eval_frame", "OptimizedModule"))
    return false;
  /* As torch.compiler.set_stance() does. TORCH_COMPILE_DISABLE makes fullgraph=True fail. */
  py_object *stance = imported_global("torch._dynamo.eval_frame", "_stance");
  py_object *eager = py.Py_BuildValue("s", "force_eager");
  if (!stance || bind_symbols(RTLD_DEFAULT, &binding, 1) || set_attribute(stance, "stance", eager))
    agent_unwatched("the inside of torch.compile regions (TFC_UNFUSE does not know this release)",
                    "set TORCH_COMPILE_DISABLE=1");
  py.Py_DecRef(eager);
  py.PyErr_Clear();
  return true;
}
