#include "hooks/torch/spans.h"

#include "hooks/torch/compile/capture.h"
#include "hooks/torch/compile/unseen.h"
#include "hooks/torch/engine.h"
#include "hooks/torch/guard/guard.h"
#include "hooks/torch/host.h"
#include "hooks/torch/known_code.h"
#include "hooks/torch/layout.h"
#include "hooks/torch/nodes.h"
#include "hooks/torch/training.h"

#include <string.h>

#define NODE_PREFIX "autograd::engine::evaluate_function: "

static void remove_span(struct torch_thread *thread, size_t index) {
  struct span *span = &thread->spans[index];
  memmove(span, span + 1, (thread->depth-- - index) * sizeof *span);
}

/* A scope that ends on another thread stays here, so the oldest makes room. */
static struct context *push(struct torch_thread *thread, const struct record *record,
                            enum span_kind kind) {
  if (thread->depth == MAX_SPANS)
    span_end(thread, thread->spans[1].record);
  struct span *span = &thread->spans[++thread->depth];
  *span = (struct span){record, kind, span[-1].context, false, thread->read_node};
  return &span->context;
}

/* This span covers the node's hooks and the summing of its gradients, as well as the node. */
static struct context *push_node(struct torch_thread *thread, const struct record *record,
                                 struct agent_op_type type, bool accumulates) {
  struct python_frame frame;
  struct context *context = push(thread, record, SPAN_NODE);
  *context = (struct context){
      .in_backward = true,
      .node = type,
      .backward_caller = type.name && python_innermost_frame(&frame) ? frame.record : NULL};
  if (accumulates)
    agent_progress(AGENT_GRADIENT_READY, NULL);
  return context;
}

struct context *span_begin_node(struct torch_thread *thread, const struct record *record,
                                struct agent_op_type type, bool accumulates) {
  struct context *context = push_node(thread, record, type, accumulates);
  thread->read_node = record;
  return context;
}

void span_hide_node(struct torch_thread *thread) {
  struct span *span = &thread->spans[thread->depth];
  if (span->kind != SPAN_NODE || thread->is_hidden)
    return;
  span->hides_ops = thread->is_hidden = true;
  agent_enter_region(true);
}

void span_begin_aside(struct torch_thread *thread, const void *key) {
  *push(thread, key, SPAN_REGION) = (struct context){0};
}

static void begin_evaluation(struct torch_thread *thread, const struct record *record,
                             const char *node) {
  static atomic_bool checked;
  if (!checked && !atomic_exchange(&checked, true))
    known_code_report_missing();
  if (record == thread->read_node)
    return;
  struct agent_op_type type = operator_type_of_node(node);
  engine_learn_of_evaluation(node, type);
  push_node(thread, record, type, strcmp(node, "torch::autograd::AccumulateGrad") == 0);
}

static void begin_node(struct torch_thread *thread, const struct record *record) {
  struct context *context = context_of(thread);
  if (thread->spans[thread->depth].kind != SPAN_NODE)
    return;
  engine_learn_of_node(record);
  unseen_claim_gradients(thread, record_inputs(record));
  context->place = nodes_find(record_forward_thread(record), record_sequence_number(record));
  if (context->place.fused)
    unseen_graph_begins(thread, record_inputs(record));
}

/* The node is made before the forward method runs, and belongs to the line that calls apply(). */
static void begin_custom_function(struct torch_thread *thread, const struct record *record) {
  const struct context *context = context_of(thread);
  bool fused = context->place.fused;
  if (thread->study)
    guard_note_function(thread, torch.record_name(record));
  nodes_place(thread, record_sequence_number(record) + 1,
              fused ? context->place : place_in_python(thread));
  if (!fused)
    return;
  push(thread, record, SPAN_GRAPH);
  unseen_graph_begins(thread, record_inputs(record));
}

/* The region of a frame holds its graph, and the ops that run between graphs. Unless the graph is
 * known by itself, all of them count as fused. The compiler drops an optimizer's scope. */
static void begin_region(struct torch_thread *thread, const struct record *record) {
  bool steps = !context_of(thread)->in_optimizer && training_is_in_compiled_step();
  struct context *context = push(thread, record, steps ? SPAN_COMPILED_STEP : SPAN_REGION);
  context->in_optimizer |= steps;
  if (steps)
    agent_progress(AGENT_OPTIMIZER_BEGINS, NULL);
  if (context->place.fused)
    return;
  if (graphs_are_captured()) {
    context->compiled_call =
        context->compiled_call ? context->compiled_call : place_in_python(thread).site;
    return;
  }
  context->place = place_in_python(thread);
  context->place.fused = true;
  unseen_region_begins(thread);
}

static void begin_scope(struct torch_thread *thread, const struct record *record,
                        const char *name) {
  bool steps = starts_with(name, "Optimizer.step#") && !context_of(thread)->in_optimizer;
  struct context *context = push(thread, record, steps ? SPAN_OPTIMIZER : SPAN_SCOPE);
  agent_name scope = agent_label_of(name);
  agent_scope_begin(scope);
  if (steps) {
    context->in_optimizer = true;
    context->has_closure = training_optimizer_begins();
  } else if (starts_with(name, "enumerate(DataLoader)#")) {
    context->in_loader = true;
  } else if (!strchr(name, '#') && !context->in_backward && !context->place.fused) {
    context->place.scope = scope; /* PyTorch's own have a '#', and say nothing of the model */
  }
}

void span_begin(struct torch_thread *thread, const struct record *record, const char *name) {
  if (record_forward_thread(record))
    begin_node(thread, record);
  else if (strncmp(name, NODE_PREFIX, strlen(NODE_PREFIX)) == 0)
    begin_evaluation(thread, record, name + strlen(NODE_PREFIX));
  else if (record_sequence_number(record) >= 0)
    begin_custom_function(thread, record);
  else if (starts_with(name, "Torch-Compiled Region"))
    begin_region(thread, record);
  else if (!starts_with(name, "TorchDynamo"))
    begin_scope(thread, record, name);
}

void span_end(struct torch_thread *thread, const struct record *record) {
  size_t index = thread->depth;
  while (index && thread->spans[index].record != record)
    index--;
  if (!index)
    return;
  enum span_kind kind = thread->spans[index].kind;
  if (thread->spans[index].hides_ops) {
    thread->is_hidden = false;
    agent_enter_region(false);
  }
  if (thread->read_node == record)
    thread->read_node = thread->spans[index].outer_read_node;
  remove_span(thread, index);
  if (kind == SPAN_SCOPE || kind == SPAN_OPTIMIZER)
    agent_scope_end();
  if (kind == SPAN_OPTIMIZER) {
    guard_end_update(thread);
    training_optimizer_ends();
  }
  if (kind == SPAN_GRAPH)
    unseen_graph_ends(thread);
  if (kind == SPAN_COMPILED_STEP && !graphs_are_captured())
    unseen_step_ends(thread);
  if (kind == SPAN_COMPILED_STEP)
    agent_progress(AGENT_OPTIMIZER_ENDS, NULL);
}
