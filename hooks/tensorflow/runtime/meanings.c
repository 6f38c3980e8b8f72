#include "hooks/tensorflow/runtime/meanings.h"

#include "hooks/tensorflow/graph/losses.h"
#include "hooks/tensorflow/registry.h"
#include "hooks/tensorflow/runtime/steps.h"

static bool brings_data_in(const struct run *run) {
  switch (run->kernel->role) {
  case ROLE_ARGUMENT:
  case ROLE_RECEIVE:
  case ROLE_ENTRY:
  case ROLE_COLLECTIVE:
  case ROLE_NEXT_ELEMENT:
    return true;
  case ROLE_CONVERT:
    return tf.input(run->context, 0)->rank > 0;
  case ROLE_UNWRAP_OPTIONAL:
    return run->pipeline != NULL;
  default:
    return run->place->marks & PLACE_GENERATOR;
  }
}

enum phase meaning_phase(const struct run *run) {
  const struct kernel *kernel = run->kernel;
  if (run->op.phase != PHASE_FORWARD || kernel->role == ROLE_COLLECTIVE)
    return run->op.phase;
  if (brings_data_in(run) || run->pipeline || (kernel->function && kernel->function->pipeline))
    return PHASE_INPUT;
  bool updates_by_hand =
      kernel->role == ROLE_UPDATE && !run->op.scope && !(run->place->marks & PLACE_METRIC);
  return updates_by_hand ? PHASE_OPTIMIZER : PHASE_FORWARD;
}

void meaning_note_progress(const struct run *run) {
  const struct kernel *kernel = run->kernel;
  if (run->op.phase == PHASE_BACKWARD)
    steps_note_gradients();
  else if (!kernel->function && run->op.phase == PHASE_INPUT)
    steps_note_data();
}

/* The marks of what the kernel does to a variable, as they are on the variable's handle. */
static uint32_t variable_marks(const struct run *run, const struct operand *variable) {
  const struct kernel *kernel = run->kernel;
  if (kernel->role != ROLE_XLA)
    return node_marks_of_write(run->place);
  const struct node *argument =
      kernel->compiled ? function_argument(kernel->compiled, variable->index) : NULL;
  if (argument)
    return argument->marks;
  /* An automatic cluster has no nodes that the program made. */
  const struct place *maker =
      registry_find(VARIABLE_PLACE_BY_ADDRESS, (uintptr_t)variable->variable_identity);
  return maker ? node_marks_of_write(maker) : 0;
}

/* A metric only reports on the training: a NaN in one does no harm. */
static void mark_variable(const struct run *run, const struct operand *variable,
                          struct agent_view *view) {
  if (run->kernel->role == ROLE_READ_VARIABLE)
    return;
  if (!variable->had_value) {
    steps_note_first_value();
  } else if (!(variable_marks(run, variable) & NODE_HOLDS_METRIC)) {
    view->flags |= AGENT_VIEW_STATE;
    if (run->kernel->function || tf_view_is_floating(view))
      steps_note_update();
  }
}

void meaning_mark_outputs(struct run *run) {
  bool enters = brings_data_in(run);
  for (uint32_t i = 0; i < run->op.output_count; i++) {
    struct agent_view *view = &run->op.outputs[i];
    const struct operand *operand = &run->operands.extras[run->operands.input_count + i];
    if (operand->is_variable)
      mark_variable(run, operand, view);
    else if (!tf_view_is_floating(view))
      continue;
    else if (enters)
      view->flags |= AGENT_VIEW_ENTERED;
    else if (run->kernel->role == ROLE_CONVERT)
      view->flags |= AGENT_VIEW_MEANT;
  }
}

static enum agent_verdict sink(enum agent_sink_kind kind, const struct run *run,
                               struct agent_view view) {
  struct agent_op reader = run->op;
  view.flags = 0;
  reader.inputs = &view;
  reader.input_count = 1;
  reader.output_count = 0;
  return agent_sink(kind, &reader);
}

static bool is_single(const struct agent_view *view) {
  return view->storage.bytes == dtype_info(view->dtype)->size;
}

/* For what is not the loss itself, whose value the agent would record as the step's. */
static bool is_bad_single(const struct agent_view *view) {
  return is_single(view) && value_class_of(dtype_read(view->dtype, view->data));
}

static enum agent_verdict check_variable(const struct run *run, const struct operand *variable,
                                         const struct agent_view *view) {
  uint32_t marks = variable_marks(run, variable);
  if (!variable->had_value || run->kernel->role == ROLE_READ_VARIABLE)
    return AGENT_GO_ON;
  if (marks & NODE_HOLDS_LOSS_SCALE && is_single(view) && dtype_read(view->dtype, view->data) < 1)
    return agent_loss_scale_collapsed();
  if (marks & NODE_HOLDS_LOSS && is_bad_single(view))
    return sink(AGENT_SINK_LOSS, run, *view);
  return AGENT_GO_ON;
}

static bool is_loss(const struct kernel *kernel, int output, const struct agent_view *view) {
  if (kernel->compiled)
    return loss_is_result(function_result(kernel->compiled, output));
  uint32_t marks = kernel->node && output == 0 ? kernel->node->marks : 0;
  return marks & NODE_LOSS || (marks & NODE_TERM_OF_LOSS && is_bad_single(view));
}

enum agent_verdict meaning_check_sinks(const struct run *run) {
  enum agent_verdict verdict = AGENT_GO_ON;
  for (uint32_t i = 0; i < run->op.output_count && verdict == AGENT_GO_ON; i++) {
    const struct agent_view *view = &run->op.outputs[i];
    const struct operand *operand = &run->operands.extras[run->operands.input_count + i];
    if (!tf_view_is_floating(view))
      continue;
    if (operand->is_variable)
      verdict = check_variable(run, operand, view);
    else if (is_loss(run->kernel, operand->index, view))
      verdict = sink(AGENT_SINK_LOSS, run, *view);
  }
  return verdict;
}
