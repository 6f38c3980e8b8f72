#include "hooks/torch/calls.h"

#include "agent/api/device.h"
#include "hooks/torch/guard/guard.h"
#include "hooks/torch/host.h"
#include "hooks/torch/known_code.h"
#include "hooks/torch/nodes.h"
#include "hooks/torch/openmp.h"
#include "hooks/torch/operands.h"
#include "hooks/torch/tensors.h"

#include <errno.h>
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

static void replace_data(const struct agent_view *old, struct agent_view *replacement) {
  agent_name name;
  agent_replace(old, replacement);
  enum agent_role role = agent_role_of(replacement, &name);
  if (role && !torch_storage_find(view_storage(replacement)).has_role)
    view_set_role(replacement, role, name);
  if (role == AGENT_ROLE_BUFFER)
    check_in_python(AGENT_SINK_STORED, "Tensor.data", name, replacement);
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
    raise_if_stop(agent_sink(AGENT_SINK_OUTPUT, op));
    break;
  case ROLE_COMPARES:
    if (op->input_count && view_is_float(op->inputs) && known_code_is_validating()) {
      struct agent_op reader = *op;
      reader.type.name = agent_name_of("torch.distributions");
      raise_if_stop(agent_sink(AGENT_SINK_REFUSES_NAN, &reader));
    }
    break;
  case ROLE_MAY_SEED:
    guard_start_soon();
    if (known_code_is_running(KNOWN_CODE_SEED_BACKWARD) &&
        !known_code_is_running(KNOWN_CODE_JACOBIAN))
      raise_if_stop(agent_sink(AGENT_SINK_LOSS, op));
    break;
  case ROLE_MAY_SCALE_LOSS:
    if (op->phase == PHASE_FORWARD && op->input_count == 2 && is_single(&op->inputs[1]) &&
        known_code_is_running(KNOWN_CODE_SCALE_LOSS))
      op->inputs[1].role = AGENT_ROLE_LOSS_SCALE;
    break;
  case ROLE_REPLACES_DATA:
    if (op->input_count == 2 && torch_storage_find(view_storage(op->inputs)).has_role)
      replace_data(&op->inputs[0], &op->inputs[1]);
    break;
  default:
    break;
  }
}

/* Python code that a collective calls is the program's own, such as a communication hook. */
static bool is_part_of_collective(const struct torch_thread *thread) {
  struct python_frame frame;
  return thread->is_in_collective &&
         (python_innermost_frame(&frame) ? frame.record : NULL) == thread->waiting_frame;
}

void call_begin(struct torch_thread *thread, const struct record *record,
                const struct operator_info *info) {
  struct call *call = &thread->call;
  struct values arguments = record_inputs(record);
  if (info->role == ROLE_WRAPS || is_part_of_collective(thread) ||
      !keep_last(&arguments, info->argument_count) || operands_include_wrapper(arguments))
    return;
  call->record = record;
  call->info = info;
  call->op = op_here(thread, info->type, &call->place);
  call->op.collective.kind = info->collective;
  operands_read_arguments(thread, arguments, caller_keeps(arguments, record));
  if (info->role == ROLE_BRINGS_IN)
    call->op.input_count = 0; /* its argument is its result */
  act_on_role(thread);
  agent_op_begin(&call->op);
  openmp_op_begins();
  call->errno_before = errno;
}

/* What a DataLoader's worker collates goes to the trainer, whose finding the report joins to it. */
static void note_if_batch(const struct agent_op *op) {
  struct python_frame frame;
  char function[32];
  if (!known_code_is_running(KNOWN_CODE_WORKER_LOOP))
    return;
  for (bool more = python_innermost_frame(&frame);
       more && frame.code != known_code(KNOWN_CODE_WORKER_LOOP);
       more = python_outer_frame(&frame)) {
    struct text name = TEXT_OVER(function);
    python_add_string(&name, python_frame_function(&frame));
    if (!strcmp(function, "__getitem__"))
      return;
  }
  struct agent_op reader = *op;
  reader.inputs = op->outputs;
  reader.input_count = 1;
  agent_sink(AGENT_SINK_SENT, &reader);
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
    agent_sink(AGENT_SINK_FAILED, op);
}

/* Other failures may be the replay's own doing, and say nothing of the run. */
static void note_failure_in_replay(struct torch_thread *thread) {
  thread->has_refused_values = thread->call.op.type.traits & AGENT_OP_VALIDATES;
  if (thread->has_refused_values)
    agent_replay_failed(&thread->call.op);
}

void call_end(struct torch_thread *thread) {
  int error = errno;
  struct call *call = &thread->call;
  struct values results = record_outputs(call->record);
  uint64_t next_node = torch.next_sequence_number();
  if (next_node > thread->next_node) {
    nodes_place(thread, next_node, call->place);
    call->op.type.traits |= AGENT_OP_SAVES;
  }
  for (size_t i = 0; i < call->inputs.count; i++)
    view_drop_if_stale(&call->inputs.items[i]);
  if (keep_last(&results, call->info->return_count))
    operands_read_results(call, results);
  else if (thread->is_replaying)
    note_failure_in_replay(thread);
  else
    explain_failure(&call->op, error == call->errno_before ? 0 : error);
  if (guard_is_studying)
    guard_note_op(thread);
  raise_if_stop(agent_op_end(&call->op));

  if (call->info->role == ROLE_COLLATES && call->op.output_count)
    note_if_batch(&call->op);
  /* Releasing a tensor can run Python code, and ops, which must not take this call's place. */
  operands_release(call);
  call->record = NULL;
}
