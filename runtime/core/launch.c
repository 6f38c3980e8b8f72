#include "runtime/core/launch.h"

#include "runtime/core/autograd.h"
#include "runtime/core/backend.h"
#include "runtime/core/profiler.h"

static bool claim_operands(context *cx, const tfc_operand *operands, uint32_t count, bool writes) {
  for (uint32_t i = 0; i < count; i++) {
    const stream_methods *streams = backend_of(operands[i].device)->streams;
    if (streams && !backend_check(cx, streams->claim((storage *)operands[i].storage, writes)))
      return false;
  }
  return true;
}

/* Sets the call's streams, and orders them before an observer can queue anything. */
static bool join_streams(context *cx, const op_request *request, tfc_call *call) {
  tfc_device device = call->outputs[0].device;
  const stream_methods *streams = backend_of(device)->streams;
  if (request->op == OP_transfer &&
      !tensor_begin_reading(cx, request->inputs[0], &call->input_stream))
    return false;
  if (!streams)
    return true;
  if (!backend_check(cx, streams->begin(device.index, cx->site, &call->stream)))
    return false;
  if (request->op != OP_transfer) {
    call->input_stream = call->stream;
    if (!claim_operands(cx, call->inputs, call->input_count, false))
      return false;
  }
  return (call->op->traits & TFC_OP_VIEW) ||
         claim_operands(cx, call->outputs, call->output_count, true);
}

static bool dispatch(context *cx, const op_request *request, const tfc_operand *outputs,
                     int output_count) {
  tfc_device device = outputs[0].device;
  tfc_operand inputs[MAX_INPUTS];
  uint32_t input_count = 0;
  for (; input_count < MAX_INPUTS && request->inputs[input_count]; input_count++) {
    inputs[input_count] = tensor_describe(request->inputs[input_count]);
    tfc_device other = inputs[input_count].device;
    if (!same_device(other, device) && request->op != OP_transfer)
      return fail(cx, TFC_ERROR_DEVICE,
                  "the operands are on %s:%d and %s:%d; move one with tfc_to_device",
                  device_type_name(device), device.index, device_type_name(other), other.index);
  }

  tfc_call call = {.version = TFC_DISPATCH_VERSION,
                   .phase = cx->phase,
                   .op = &op_table[request->op],
                   .forward_op = cx->forward_op,
                   .caller = cx->caller,
                   .scope = cx->scope,
                   .inputs = inputs,
                   .outputs = outputs,
                   .scalars = request->scalars,
                   .input_count = input_count,
                   .output_count = output_count,
                   .scalar_count = request->scalar_count,
                   .attributes = &request->attributes};
  bool is_timed = atomic_load_explicit(&profiler_is_on, memory_order_relaxed);
  return join_streams(cx, request, &call) &&
         backend_check(cx, is_timed ? profiler_dispatch(cx, &call) : tfc_dispatch(&call));
}

static tfc_tensor *produce(context *cx, const op_request *request, tfc_tensor *output) {
  if (!output)
    return NULL;
  if (request->output_name)
    output->name = request->output_name;
  tfc_operand operand = tensor_describe(output);
  operand.flags |= request->output_flags;
  return dispatch(cx, request, &operand, 1) && autograd_record(cx, request, output) ? output : NULL;
}

tfc_tensor *launch(context *cx, const op_request *request, tfc_dtype dtype,
                   const tfc_shape *shape) {
  if (cx->status != TFC_OK)
    return NULL;
  bool follows_input = request->inputs[0] && request->op != OP_transfer;
  tfc_device device = follows_input ? request->inputs[0]->storage->device : cx->device;
  return produce(cx, request, tensor_new(cx, device, dtype, shape));
}

tfc_tensor *launch_view(context *cx, const op_request *request, const layout *view) {
  if (cx->status != TFC_OK)
    return NULL;
  return produce(cx, request, tensor_view(cx, request->inputs[0], view));
}

void launch_update(context *cx, const op_request *request, const state_output *outputs, int count) {
  if (cx->status != TFC_OK)
    return;
  tfc_operand operands[TFC_MAX_OPERANDS] = {0};
  for (int i = 0; i < count; i++) {
    operands[i] = tensor_describe(outputs[i].tensor);
    operands[i].flags = TFC_OPERAND_STATE | outputs[i].flags;
    outputs[i].tensor->storage->version++;
  }
  dispatch(cx, request, operands, count);
}
