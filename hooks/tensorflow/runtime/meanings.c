#include "hooks/tensorflow/runtime/meanings.h"

#include "hooks/tensorflow/graph/losses.h"
#include "hooks/tensorflow/registry.h"
#include "hooks/tensorflow/runtime/calls.h"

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
  bool is_input =
      brings_data_in(run) || run->pipeline || (kernel->function && kernel->function->pipeline);
  return is_input ? PHASE_INPUT : PHASE_FORWARD;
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

static bool is_in_model(const struct run *run) {
  const struct function *function = run->kernel->function;
  if (run->place->marks & PLACE_LAYER ||
      (function && function->reads_variables && function->multiplies_matrices))
    return true;
  /* What a compiled step with metrics returns is those, and no prediction. */
  bool has_variables = false;
  for (uint32_t i = 0; run->kernel->role == ROLE_XLA && i < run->operands.input_count; i++) {
    const struct operand *input = &run->operands.extras[i];
    if (input->is_variable && variable_marks(run, input) & NODE_HOLDS_METRIC)
      return false;
    has_variables |= input->is_variable;
  }
  return has_variables;
}

uint32_t meaning_traits(const struct run *run) {
  const struct kernel *kernel = run->kernel;
  const struct function *function = kernel->compiled ? kernel->compiled : kernel->function;
  uint32_t traits = run->op.type.traits, marks = run->place->marks;
  traits |= function && function->graph->differentiates ? AGENT_OP_TAPED : 0;
  if (marks & PLACE_METRIC)
    return traits & ~AGENT_OP_DECIDES;
  return traits | (is_in_model(run) ? AGENT_OP_IN_MODEL : 0) |
         (marks & PLACE_LOSS_FUNCTION ? AGENT_OP_IS_LOSS : 0);
}

/* Nothing tells a weight from other variables, but an eager loop's integers only count. */
static enum agent_role role_of_variable(const struct run *run, const struct operand *variable,
                                        const struct agent_view *view) {
  uint32_t marks = variable_marks(run, variable);
  if (marks & NODE_HOLDS_METRIC)
    return AGENT_ROLE_METRIC;
  if (marks & NODE_HOLDS_LOSS_SCALE && view_is_float(view))
    return AGENT_ROLE_LOSS_SCALE;
  return run->kernel->function || view_is_float(view) ? AGENT_ROLE_WEIGHT : AGENT_ROLE_BUFFER;
}

static void mark_variable(const struct run *run, const struct operand *variable,
                          struct agent_view *view) {
  if (run->kernel->role == ROLE_READ_VARIABLE)
    return;
  if (run->kernel->role != ROLE_XLA && !run->kernel->scratch_mode)
    history_note_write(variable->variable_identity);
  if (!variable->had_value) {
    calls_note_first_value();
    if (view_is_float(view) && view->rank > 1)
      agent_progress(AGENT_MODEL_BEGINS, NULL);
    return;
  }
  view->flags |= AGENT_VIEW_UPDATED;
  view->role = role_of_variable(run, variable, view);
}

void meaning_mark_outputs(struct run *run) {
  bool enters = brings_data_in(run);
  for (uint32_t i = 0; i < run->op.output_count; i++) {
    struct agent_view *view = &run->op.outputs[i];
    const struct operand *operand = &run->operands.extras[run->operands.input_count + i];
    if (operand->is_variable)
      mark_variable(run, operand, view);
    else if (!view_is_float(view))
      continue;
    else if (enters)
      view->flags |= AGENT_VIEW_ENTERED;
    else if (run->kernel->role == ROLE_CONVERT)
      view->flags |= AGENT_VIEW_MEANT;
  }
}

static enum agent_action sink(enum agent_sink_kind kind, const struct run *run,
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

static bool is_loss(const struct kernel *kernel, int output) {
  if (kernel->compiled)
    return loss_is_result(function_result(kernel->compiled, output));
  return kernel->node && output == 0 && kernel->node->marks & NODE_LOSS;
}

static bool is_term_of_loss(const struct run *run, const struct operand *operand) {
  const struct kernel *kernel = run->kernel;
  if (operand->is_variable)
    return operand->had_value && kernel->role != ROLE_READ_VARIABLE &&
           variable_marks(run, operand) & NODE_HOLDS_LOSS;
  return !kernel->compiled && kernel->node && operand->index == 0 &&
         kernel->node->marks & NODE_TERM_OF_LOSS;
}

enum agent_action meaning_check_sinks(const struct run *run) {
  enum agent_action action = AGENT_GO_ON;
  if (run->kernel->role == ROLE_SAVE) {
    struct agent_op saver = run->op;
    saver.scope = agent_name_of("a checkpoint");
    return agent_sink(AGENT_SINK_STORED, &saver);
  }
  for (uint32_t i = 0; i < run->op.output_count && action == AGENT_GO_ON; i++) {
    const struct agent_view *view = &run->op.outputs[i];
    const struct operand *operand = &run->operands.extras[run->operands.input_count + i];
    if (!view_is_float(view))
      continue;
    if (!operand->is_variable && is_loss(run->kernel, operand->index))
      action = sink(AGENT_SINK_LOSS, run, *view);
    else if (is_single(view) && is_term_of_loss(run, operand))
      action = sink(AGENT_SINK_LOSS_TERM, run, *view);
  }
  return action;
}
