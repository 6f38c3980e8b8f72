/* The hook for the bundled runtime: libtfc calls tfc_dispatch and tfc_notify through the PLT. */
#include "agent/api/process.h"
#include "common/base/memo.h"
#include "hooks/linking/lookup.h"
#include "hooks/runtime/op_types.h"
#include "tfc_dispatch.h"

static agent_name name_tensor(const struct agent_op *op, const struct agent_view *view) {
  (void)op;
  return agent_label_of(((const tfc_operand *)view->handle)->name);
}

/* NULL for a runtime that is older than it. */
static __typeof__(tfc_on_each_thread) *_Atomic on_each_thread;

static bool share_work(agent_share *run, void *task) {
  if (on_each_thread)
    on_each_thread(run, task);
  return on_each_thread;
}

static const struct agent_host host = {"runtime", .native_sites = true, .ends_steps = true,
                                       .name_tensor = name_tensor, .share_work = share_work};

static __typeof__(tfc_dispatch) *_Atomic next_dispatch;
static __typeof__(tfc_notify) *_Atomic next_notify;

static bool is_known_version(uint32_t version) {
  if (version != TFC_DISPATCH_VERSION)
    agent_blind_to_framework("this release of libtfc", "use the agent that was built with it");
  return version == TFC_DISPATCH_VERSION;
}

static enum device_type device_of(const tfc_operand *operand) {
  return operand->device.type == TFC_DEVICE_CPU ? DEVICE_CPU : DEVICE_CUDA;
}

static struct agent_storage storage_of(const tfc_operand *operand) {
  return (struct agent_storage){(uintptr_t)operand->storage, operand->generation,
                                operand->storage_bytes};
}

ALWAYS_INLINE void set_view(struct agent_view *view, const tfc_operand *operand, void *stream,
                            uint32_t flags) {
  static const enum dtype dtypes[] = {[TFC_FLOAT32] = DTYPE_F32,
                                      [TFC_FLOAT16] = DTYPE_F16,
                                      [TFC_BFLOAT16] = DTYPE_BF16,
                                      [TFC_INT32] = DTYPE_I32};
  view->data = operand->data;
  view->shape = operand->shape;
  view->strides = operand->strides;
  view->storage = storage_of(operand);
  view->offset = operand->offset_bytes;
  view->handle = operand;
  view->stream = stream;
  view->rank = operand->rank;
  view->dtype = operand->dtype < ARRAY_LENGTH(dtypes) ? dtypes[operand->dtype] : DTYPE_OTHER;
  view->device = device_of(operand);
  view->device_index = operand->device.index;
  view->flags = flags;
  view->group = 0;
  view->role = flags & AGENT_VIEW_UPDATED ? AGENT_ROLE_WEIGHT : AGENT_ROLE_NONE;
}

/* A runtime with no GPU backend may be older than the stream fields. */
static void *input_stream(const tfc_call *call, const tfc_operand *input) {
  return device_of(input) == DEVICE_CPU ? NULL : call->input_stream;
}

static bool is_written(const tfc_call *call, const tfc_operand *input) {
  for (uint32_t i = 0; i < call->output_count; i++)
    if (call->outputs[i].storage == input->storage)
      return !(call->op->traits & TFC_OP_VIEW);
  return false;
}

static uint32_t output_flags(const tfc_call *call, const tfc_operand *output) {
  uint32_t traits = call->op->traits;
  return (traits & TFC_OP_VIEW ? AGENT_VIEW_ALIAS : 0) |
         (traits & TFC_OP_IMPORTS ? AGENT_VIEW_ENTERED : 0) |
         (traits & TFC_OP_UNWRITTEN ? AGENT_VIEW_UNWRITTEN : 0) |
         (output->flags & TFC_OPERAND_STATE ? AGENT_VIEW_UPDATED : 0) |
         (output->flags & TFC_OPERAND_FOLLOWS_FIRST ? AGENT_VIEW_FOLLOWS_FIRST : 0);
}

/* The runtime interns its scopes, so the pointer is the key. */
static agent_name scope_name(const char *scope) {
  static struct memo names;
  agent_name name = scope ? memo_find(&names, (uintptr_t)scope) : 0;
  if (scope && !name && (name = agent_label_of(scope)))
    memo_put(&names, (uintptr_t)scope, name);
  return name;
}

static void find_runtime(const void *caller) {
  on_each_thread =
      (__typeof__(tfc_on_each_thread) *)lookup_for_caller("tfc_on_each_thread", caller);
  next_dispatch = (__typeof__(tfc_dispatch) *)lookup_for_caller("tfc_dispatch", caller);
}

/* Generations only rise, so a weight that is younger than all before it is a new model's. */
static void note_if_new_model(const tfc_operand *updated) {
  static _Atomic uint64_t youngest;
  if (!(updated->flags & TFC_OPERAND_STATE) || updated->generation <= youngest)
    return;
  youngest = updated->generation;
  agent_progress(AGENT_MODEL_BEGINS, NULL);
}

AGENT_EXPORT tfc_status tfc_dispatch(const tfc_call *call) {
  static const enum phase phases[] = {[TFC_PHASE_INPUT] = PHASE_INPUT,
                                      [TFC_PHASE_FORWARD] = PHASE_FORWARD,
                                      [TFC_PHASE_BACKWARD] = PHASE_BACKWARD,
                                      [TFC_PHASE_OPTIMIZER] = PHASE_OPTIMIZER};
  if (!next_dispatch)
    find_runtime(__builtin_return_address(0));
  if (!next_dispatch)
    return TFC_ERROR_DEVICE;
  if (!is_known_version(call->version))
    return next_dispatch(call);

  struct agent_view inputs[TFC_MAX_OPERANDS], outputs[TFC_MAX_OPERANDS];
  for (uint32_t i = 0; i < call->input_count; i++)
    set_view(&inputs[i], &call->inputs[i], input_stream(call, &call->inputs[i]),
             is_written(call, &call->inputs[i]) ? AGENT_VIEW_MUTABLE : 0);
  for (uint32_t i = 0; i < call->output_count; i++)
    set_view(&outputs[i], &call->outputs[i], call->stream, output_flags(call, &call->outputs[i]));
  /* Field by field, as zeroing the whole struct first is slow. */
  struct agent_op op;
  op.host = &host;
  op.context = NULL;
  op.node = 0;
  op.graph = 0;
  op.elapsed_ns = 0;
  op.collective.kind = COLLECTIVE_NONE;
  op.replay = NULL;
  runtime_op_type(call->op, &op.type);
  if (call->outputs[0].flags & TFC_OPERAND_SELECTED)
    op.type.traits |= AGENT_OP_SELECTS;
  /* The runtime does not say which ops it records for a backward pass, or which are the model's. */
  op.type.traits |= AGENT_OP_TAPED | (call->scope ? AGENT_OP_IN_MODEL : 0);
  op.forward = (struct agent_op_type){0};
  if (call->forward_op)
    runtime_op_type(call->forward_op, &op.forward);
  op.phase = phases[call->phase];
  op.site = agent_site_of_address(call->caller);
  op.scope = scope_name(call->scope);
  op.inputs = inputs;
  op.input_count = call->input_count;
  op.scalars = call->scalars;
  op.scalar_count = call->scalar_count;
  op.outputs = outputs;
  op.output_count = 0;
  if (op.phase == PHASE_OPTIMIZER)
    note_if_new_model(&call->outputs[0]);
  agent_op_begin(&op);
  tfc_status status = next_dispatch(call);
  op.output_count = status == TFC_OK ? call->output_count : 0;
  if (agent_op_end(&op) == AGENT_STOP)
    agent_stop_process();
  return status;
}

__attribute__((noinline)) static void check_sink(enum agent_sink_kind kind, const char *reader,
                                                 const tfc_event *event) {
  struct agent_view view;
  set_view(&view, event->operand, device_of(event->operand) == DEVICE_CPU ? NULL : event->stream,
           0);
  struct agent_op op = {.host = &host,
                        .type.name = agent_name_of(reader),
                        .phase = PHASE_FORWARD,
                        .site = agent_site_of_address(event->caller),
                        .inputs = &view,
                        .input_count = 1};
  if (agent_sink(kind, &op) == AGENT_STOP)
    agent_stop_process();
}

/* The most frequent kinds come first. */
static void translate(const tfc_event *event) {
  if (event->kind == TFC_EVENT_ALLOCATE || event->kind == TFC_EVENT_FREE) {
    const tfc_operand *operand = event->operand;
    struct agent_storage storage = storage_of(operand);
    if (event->kind == TFC_EVENT_ALLOCATE)
      agent_allocate(&storage, device_of(operand), operand->device.index);
    else
      agent_free(&storage, device_of(operand), operand->device.index);
  } else if (event->kind == TFC_EVENT_SCOPE_BEGIN) {
    agent_scope_begin(agent_label_of(event->name));
  } else if (event->kind == TFC_EVENT_SCOPE_END) {
    agent_scope_end();
  } else if (event->kind == TFC_EVENT_STEP) {
    agent_progress(AGENT_STEP_ENDS, NULL);
  } else if (event->kind == TFC_EVENT_LOSS) {
    check_sink(AGENT_SINK_LOSS, "backward", event);
  } else if (event->kind == TFC_EVENT_READ) {
    check_sink(AGENT_SINK_OUTPUT, "read", event);
  } else if (event->kind == TFC_EVENT_OUT_OF_MEMORY) {
    agent_out_of_memory(agent_name_of(event->name), agent_site_of_address(event->caller),
                        event->operand->storage_bytes, device_of(event->operand),
                        event->operand->device.index);
  } else if (event->kind == TFC_EVENT_CHECK_FAILED) {
    agent_failed_check(agent_site_of_address(event->caller), event->name);
    if (event->operand)
      check_sink(AGENT_SINK_CHECK, "check_numerics", event);
  } else if (event->kind == TFC_EVENT_PROFILE_START || event->kind == TFC_EVENT_PROFILE_STOP) {
    agent_trace_all(event->kind == TFC_EVENT_PROFILE_START);
  }
}

AGENT_EXPORT void tfc_notify(const tfc_event *event) {
  if (!next_notify)
    next_notify =
        (__typeof__(tfc_notify) *)lookup_for_caller("tfc_notify", __builtin_return_address(0));
  if (is_known_version(event->version))
    translate(event);
  if (next_notify)
    next_notify(event);
}
