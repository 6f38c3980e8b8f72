#include "hooks/torch/compile/unseen.h"

#include "hooks/kit/calls.h"
#include "hooks/kit/sites.h"
#include "hooks/torch/host.h"
#include "hooks/torch/known_code.h"
#include "hooks/torch/nodes.h"
#include "hooks/torch/openmp.h"
#include "hooks/torch/tensors.h"
#include "hooks/torch/training.h"

/* Its operands are still to be set. */
static struct agent_op op_of(const struct region *region) {
  return (struct agent_op){
      .host = &torch_host,
      .type.name = compiled_op_name(),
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
  struct known_storage known = torch_storage_find(view_storage(&view));
  /* Borrowed memory on the CPU is an array's or a file's. On a GPU it may be a CUDA graph's. */
  bool is_borrowed = view.device == DEVICE_CPU && !torch_storage_owns_memory(view_storage(&view));
  if (!region.place.site || (is_borrowed && !known.is_from_region))
    return false;
  known.is_from_region = false;
  torch_storage_update(view_storage(&view), known);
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

bool unseen_claim(struct torch_thread *thread, const struct agent_view *view) {
  return claim_for(thread, thread->region, context_of(thread)->place.fused, *view);
}

static bool read_tensor(struct torch_thread *thread, const struct tensor *tensor,
                        const struct region *maker, struct agent_view *view) {
  bool first_sight = false;
  *view = (struct agent_view){0};
  if (!tensor || !tensor_read(tensor, tensor_form(tensor), view))
    return false;
  bool is_from_region = view_identify(view, &first_sight).is_from_region;
  if ((first_sight || is_from_region) && view_is_float(view))
    claim_for(thread, *maker, false, *view);
  return true;
}

static bool read_value(struct torch_thread *thread, const struct value *value,
                       const struct region *maker, struct agent_view *view) {
  return value->tag == layout.tensor_tag && read_tensor(thread, value->tensor, maker, view) &&
         view_is_float(view);
}

bool unseen_view(struct torch_thread *thread, const struct tensor *tensor,
                 struct agent_view *view) {
  return read_tensor(thread, tensor, &thread->region, view);
}

void unseen_claim_gradients(struct torch_thread *thread, struct values gradients) {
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

void unseen_region_begins(struct torch_thread *thread) {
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

void unseen_graph_begins(struct torch_thread *thread, struct values inputs) {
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

void unseen_note_update(struct torch_thread *thread, const struct tensor *tensor) {
  struct agent_view old, updated;
  if (!tensor_view(tensor, &old))
    return;
  updated = old;
  old.flags = AGENT_VIEW_MUTABLE;
  updated.flags = AGENT_VIEW_UPDATED;
  struct agent_op op = op_of(&thread->region);
  op.phase = context_of(thread)->in_optimizer ? PHASE_OPTIMIZER : op.phase;
  report_write(&thread->region, op, &old, updated);
}

void unseen_graph_ends(struct torch_thread *thread) {
  while (thread->graph_statistics.count)
    unseen_note_update(thread, thread->graph_statistics.items[--thread->graph_statistics.count]);
}

/* ---- Graphs that were captured ---- */

static void read_arguments(struct torch_thread *thread, py_object *arguments) {
  struct call *scratch = &thread->call; /* no op is in flight */
  struct agent_view view, *slot;
  scratch->inputs.count = 0;
  PY_EACH (argument, arguments)
    if (read_tensor(thread, tensor_of_object(argument), &thread->earlier_region, &view) &&
        view_is_float(&view) && (slot = APPEND(scratch->inputs)))
      *slot = view;
  struct agent_op op = op_of(&thread->region);
  op.inputs = scratch->inputs.items;
  op.input_count = (uint32_t)scratch->inputs.count;
  raise_if_stop(agent_region(AGENT_REGION_READ, thread->region.place.site, op));
  thread->earlier_region = thread->region;
}

/* The results of a CUDA graph own no memory, and are the same tensors at each run. */
static void claim_result(struct torch_thread *thread, const struct tensor *tensor) {
  struct agent_view view = {0};
  bool first_sight = false;
  if (!tensor || !tensor_read(tensor, tensor_form(tensor), &view) || !view_is_float(&view))
    return;
  struct known_storage known = view_identify(&view, &first_sight);
  if (view.device == DEVICE_CUDA && !torch_storage_owns_memory(view_storage(&view)))
    first_sight = true;
  if (!first_sight && !known.is_from_region)
    return;
  known.is_from_region = true;
  torch_storage_update(view_storage(&view), known);
  claim_for(thread, thread->region, true, view);
}

py_object *unseen_run(struct torch_thread *thread, struct place place, agent_name refusal,
                      py_object *compiled, py_object *arguments) {
  size_t depth = thread->depth;
  struct place outer = context_of(thread)->place;
  place.fused = true;
  context_of(thread)->place = place;
  if (refusal)
    note_refusal(place, refusal);
  unseen_region_begins(thread);
  read_arguments(thread, arguments);
  py_object *result = py.PyObject_Call(compiled, arguments, NULL);
  nodes_place(thread, torch.next_sequence_number(), place);
  if (py_is(result, PY_LIST) || py_is(result, PY_TUPLE))
    PY_EACH (value, result)
      claim_result(thread, tensor_of_object(value));
  thread->spans[depth].context.place = outer;
  return result;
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

void unseen_step_ends(struct torch_thread *thread) {
  if (py.PyGILState_Check())
    training_visit_compiled_weights(report_update, &thread->region);
}
