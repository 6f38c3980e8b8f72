#include "hooks/torch/calls.h"

#include "hooks/torch/host.h"
#include "hooks/torch/landmarks.h"
#include "hooks/torch/nodes.h"
#include "hooks/torch/operands.h"
#include "hooks/torch/team.h"
#include "hooks/torch/tensors.h"
#include "hooks/torch/training.h"

#include <errno.h>
#include <math.h>
#include <string.h>

/* A C++ caller keeps its arguments, and the dispatcher copies them to its own stack frame, beside
 * the record. A boxed call passes a vector on the heap, and the op consumes it. */
static bool caller_keeps(struct values arguments, const struct record *record) {
  uintptr_t values = (uintptr_t)arguments.begin, own = (uintptr_t)record;
  return (values > own ? values - own : own - values) < 2048;
}

/* A boxed call passes its whole stack, with the op's own values on top. */
static bool keep_last(struct values *values, size_t count) {
  if ((size_t)(values->end - values->begin) < count)
    return false;
  values->begin = values->end - count;
  return true;
}

static bool is_single(const struct agent_view *view) {
  for (uint32_t i = 0; i < view->rank; i++)
    if (view->shape[i] != 1)
      return false;
  return true;
}

static bool is_scaled_loss(const struct torch_thread *thread, const struct agent_op *op) {
  return op->input_count && op->inputs[0].storage.id == thread->scaled_loss.id &&
         op->inputs[0].storage.generation == thread->scaled_loss.generation;
}

/* Scalers that people write themselves multiply the loss by a large power of two. */
static bool looks_like_loss_scaling(const struct agent_op *op) {
  enum { FRACTION_BITS = 52 };
  uint64_t bits;
  if (op->input_count != 1 || op->scalar_count != 1 || !is_single(op->inputs))
    return false;
  memcpy(&bits, op->scalars, sizeof bits);
  return bits << (64 - FRACTION_BITS) == 0 && isgreaterequal(op->scalars[0], 128) &&
         isfinite(op->scalars[0]) && torch.requires_grad(op->inputs[0].handle);
}

/* mul(loss, scale) */
static void check_unscaled_loss(struct agent_op *op) {
  op->type.traits |= AGENT_OP_SCALES_LOSS;
  struct agent_op reader = *op;
  reader.input_count = 1;
  if (is_single(&op->inputs[0]))
    obey(agent_sink(AGENT_SINK_LOSS, &reader));
}

static void act_on_role(struct torch_thread *thread) {
  struct call *call = &thread->call;
  struct agent_op *op = &call->op;
  switch (call->info->role) {
  case ROLE_BRINGS_IN:
  case ROLE_SETS_STORAGE:
    op->phase = op->phase == PHASE_FORWARD ? PHASE_INPUT : op->phase;
    break;
  case ROLE_EXPORTS:
    obey(agent_sink(AGENT_SINK_OUTPUT, op));
    break;
  case ROLE_MAY_SEED:
    if (!is_scaled_loss(thread, op) && landmark_is_running(LANDMARK_SEED_BACKWARD))
      obey(agent_sink(AGENT_SINK_LOSS, op));
    break;
  case ROLE_MAY_SCALE_LOSS:
    if (op->phase == PHASE_FORWARD && op->input_count == 2 && is_single(&op->inputs[1]) &&
        landmark_is_running(LANDMARK_SCALE_LOSS))
      check_unscaled_loss(op);
    else if (looks_like_loss_scaling(op))
      op->type.traits |= AGENT_OP_SCALES_LOSS;
    break;
  case ROLE_REPLACES_DATA:
    if (op->input_count && torch_storage_find(view_storage(op->inputs)).lasting == LASTING_WEIGHT)
      call->weight_written = view_storage(op->inputs);
    break;
  default:
    break;
  }
}

void call_begin(struct torch_thread *thread, const struct record *record,
                const struct operator_info *info) {
  struct call *call = &thread->call;
  struct values arguments = record_inputs(record);
  if (!keep_last(&arguments, info->argument_count) || operands_include_wrapper(arguments))
    return;
  call->record = record;
  call->info = info;
  call->op = op_here(thread, info->type, &call->place);
  operands_read_arguments(thread, arguments, caller_keeps(arguments, record));
  if (info->role == ROLE_BRINGS_IN)
    call->op.input_count = 0; /* its argument is its result */
  act_on_role(thread);
  if (call->weight_written && call->op.phase == PHASE_FORWARD && !call->place.scope)
    call->op.phase = PHASE_OPTIMIZER;
  if (call->op.phase == PHASE_OPTIMIZER && info->role == ROLE_DIVIDES_UPDATE)
    call->op.type.family = AGENT_FAMILY_ADAPTIVE_UPDATE;
  agent_op_begin(&call->op);
  team_op_begins();
  call->errno_before = errno;
}

/* _amp_update_scale_(scale, growth_tracker, found_inf) */
static void after_scale_update(const struct agent_op *op) {
  struct agent_op reader = *op;
  reader.input_count = op->input_count != 0;
  obey(agent_sink(AGENT_SINK_LOSS_SCALE, &reader));
  training_scale_updated();
}

static void note_progress(struct torch_thread *thread) {
  const struct call *call = &thread->call;
  if (call->info->role == ROLE_UPDATES_SCALE)
    after_scale_update(&call->op);
  else if (call->op.type.traits & AGENT_OP_SCALES_LOSS && call->op.input_count == 2 &&
           call->op.output_count)
    thread->scaled_loss = call->op.outputs[0].storage;
  else if (call->weight_written && !context_of(thread)->in_optimizer)
    training_weight_written(call->weight_written);
}

/* What a DataLoader's worker collates goes to the trainer, whose finding the report joins to it. */
static void note_if_batch(const struct agent_op *op) {
  struct python_frame frame;
  char function[32];
  struct text name = TEXT_OVER(function);
  const char *op_name = agent_text_of(op->type.name);
  if (!strstr(op_name, "stack") && !strstr(op_name, "cat") && !strstr(op_name, "pad"))
    return;
  for (bool has_frame = python_innermost_frame(&frame); has_frame;
       has_frame = python_outer_frame(&frame), name = TEXT_OVER(function)) {
    python_add_string(&name, python_frame_function(&frame));
    if (!strcmp(function, "__getitem__"))
      return;
    if (!strcmp(function, "_worker_loop")) {
      struct agent_op reader = *op;
      reader.inputs = op->outputs;
      reader.input_count = 1;
      agent_sink(AGENT_SINK_OUTPUT, &reader);
      return;
    }
  }
}

/* An exception cannot be read while it unwinds, so this goes by what the allocator was told. */
static void explain_failure(struct agent_op *op, int error) {
  const struct agent_running_op *running = agent_op_in_flight();
  if (running && running->refused_bytes)
    agent_out_of_memory(op->type.name, op->site, running->refused_bytes, DEVICE_CUDA,
                        running->refusing_device);
  else if (error == ENOMEM)
    agent_out_of_memory(op->type.name, op->site, 0, DEVICE_CPU, 0);
  else /* perhaps it refused a non-finite input */
    agent_sink(AGENT_SINK_OUTPUT, op);
}

void call_end(struct torch_thread *thread) {
  int error = errno;
  struct call *call = &thread->call;
  struct values results = record_outputs(call->record);
  uint64_t next_node = torch.next_sequence_number();
  if (next_node > thread->next_node) {
    nodes_place(thread, next_node, call->place);
    call->op.type.traits |= AGENT_OP_SAVES;
    if (call->op.phase == PHASE_FORWARD)
      training_graph_grows();
  }
  operands_drop_stale_inputs(call);
  if (keep_last(&results, call->info->return_count))
    operands_read_results(call, results);
  else
    explain_failure(&call->op, error == call->errno_before ? 0 : error);
  obey(agent_op_end(&call->op));
  note_progress(thread);
  if (call->op.output_count && call->op.outputs->notes.classes)
    note_if_batch(&call->op);
  /* Releasing a tensor can run Python code, and ops, which must not take this call's place. */
  operands_release(call);
  call->record = NULL;
}
