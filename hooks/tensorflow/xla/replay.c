#include "hooks/tensorflow/xla/replay.h"

#include "hooks/tensorflow/runtime/calls.h"
#include "hooks/tensorflow/runtime/runs.h"
#include "hooks/tensorflow/xla/draws.h"
#include "hooks/tensorflow/xla/library.h"

#include <stdlib.h>
#include <string.h>

struct replay {
  const struct run *run;
  tf_handle **arguments, **results;
  int result_count;
  tf_status *status;
};

static void take_inputs(struct replay *replay, const struct xla_call *call) {
  for (const struct held_input *input = call->inputs; input < call->inputs + call->count; input++) {
    scratch_drop(&replay->arguments[input->index], 1);
    replay->arguments[input->index] =
        (input->variable ? scratch_variable : scratch_tensor)(&input->tensor, replay->status);
  }
}

static void call_function(struct replay *replay, enum scratch_mode mode) {
  const struct xla_run *xla = &replay->run->xla;
  scratch_drop(replay->results, replay->result_count);
  scratch_call(xla->function, mode, replay->arguments, xla->argument_count, replay->results,
               replay->result_count, replay->status);
}

static void give_output(const struct replay *replay, uint32_t index) {
  const struct run *run = replay->run;
  const struct operand *operand = &run->operands.extras[run->operands.input_count + index];
  tf_handle *read = operand->is_variable
                        ? scratch_read(replay->arguments[run->xla.constant_count + operand->index],
                                       operand->dtype, replay->status)
                        : NULL;
  tf_handle *value = operand->is_variable ? read : replay->results[operand->index];
  struct tf_c_tensor *tensor = value && status_is_ok(replay->status)
                                   ? tf_eager.TFE_TensorHandleResolve(value, replay->status)
                                   : NULL;
  if (tensor) {
    struct agent_view view;
    int64_t shape[MAX_RANK];
    tf_tensor_view(&tensor->interface->tensor, &view, shape);
    agent_replayed(&run->op, index, &view);
    tf.TF_DeleteTensor(tensor);
  }
  scratch_drop(&read, 1);
}

/* Rolls the variables forward with compiled code, which repeats itself exactly. Returns whether it
 * came as far as the last call. */
static bool run_calls(struct replay *replay) {
  const struct run *run = replay->run;
  const struct xla_call *call = run->xla.first;
  for (take_inputs(replay, call); call->next; take_inputs(replay, call = call->next)) {
    history_replay_seed(call->seed);
    call_function(replay, SCRATCH_COMPILED);
  }
  if (!status_is_ok(replay->status))
    return false;
  call_function(replay, SCRATCH_UNFUSED);
  for (uint32_t i = 0; i < run->op.output_count; i++)
    if (view_is_float(&run->op.outputs[i]))
      give_output(replay, i);
  return true;
}

/* The message's first line, less the "{{function_node NAME}} " before it. */
static void add_message(struct text *text, const char *message) {
  while (starts_with(message, "{{") && strstr(message, "}} "))
    message = strstr(message, "}} ") + strlen("}} ");
  text_addf(text, "%.*s", (int)strcspn(message, "\n"), message);
}

static enum agent_replay_end run_in_scratch(struct replay *replay, struct text *why) {
  struct library_findings findings = {.refusal = why};
  scratch_open(replay->status);
  library_copy(replay->run->xla.function, &findings, replay->status);
  if (why->length)
    return AGENT_REPLAY_REFUSED;
  bool has_unfused = run_calls(replay), drew_other_numbers = draws_take_failure();
  if (!status_is_ok(replay->status)) {
    bool has_raised = has_unfused && tf.TF_GetCode(replay->status) == TF_INVALID_ARGUMENT;
    text_add(why, has_raised ? "" : "it failed with: ");
    add_message(why, tf_eager.TF_Message(replay->status));
    return has_raised ? AGENT_REPLAY_RAISED : AGENT_REPLAY_REFUSED;
  }
  if (!findings.has_stateful_draws && !drew_other_numbers)
    return AGENT_REPLAY_EXACT;
  text_add(why, "it drew other random numbers");
  return AGENT_REPLAY_INEXACT;
}

enum agent_replay_end replay_xla(const struct agent_op *region, struct text *why) {
  struct run *run = (struct run *)region->context;
  struct replay replay = {run, .result_count = tf.TF_NumOutputs(run->context)};
  int handle_count = run->xla.argument_count + replay.result_count;
  if (run->xla.refusal ||
      !(replay.arguments = agent_needs(calloc(handle_count + 1, sizeof(tf_handle *))))) {
    text_add(why, run->xla.refusal ? run->xla.refusal : "memory ran out");
    return AGENT_REPLAY_REFUSED;
  }
  replay.results = replay.arguments + run->xla.argument_count;
  replay.status = tf.TF_NewStatus();
  run->was_replayed = true;
  calls_replay_part_of(run->kernel->cluster ? run->kernel->function : NULL);
  enum agent_replay_end end = run_in_scratch(&replay, why);
  scratch_drop(replay.arguments, handle_count);
  scratch_close();
  tf.TF_DeleteStatus(replay.status);
  free(replay.arguments);
  return end;
}
