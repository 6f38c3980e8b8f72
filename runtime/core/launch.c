#include "runtime/core/launch.h"

#include "runtime/core/autograd.h"
#include "runtime/core/backend.h"

static bool dispatch(context *cx, const op_request *request, const tfc_operand *outputs,
                     int output_count) {
  tfc_device device = outputs[0].device;
  tfc_operand inputs[MAX_INPUTS];
  uint32_t input_count = 0;
  for (; input_count < MAX_INPUTS && request->inputs[input_count]; input_count++) {
    inputs[input_count] = tensor_describe(request->inputs[input_count]);
    tfc_device other = inputs[input_count].device;
    if (other.type != device.type || other.index != device.index)
      return fail(cx, TFC_ERROR_DEVICE, "the operands are on %s:%d and %s:%d",
                  device_type_name(device), device.index, device_type_name(other), other.index);
  }

  const backend *target = backend_of(device);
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
                   .attributes = &request->attributes,
                   .stream = target->stream ? target->stream(device.index) : NULL};
  tfc_status status = tfc_dispatch(&call);
  return status == TFC_OK || fail(cx, status, "%s", backend_failure());
}

static tfc_tensor *produce(context *cx, const op_request *request, tfc_tensor *output) {
  if (!output)
    return NULL;
  if (request->output_name)
    output->name = request->output_name;
  tfc_operand operand = tensor_describe(output);
  return dispatch(cx, request, &operand, 1) && autograd_record(cx, request, output) ? output : NULL;
}

tfc_tensor *launch(context *cx, const op_request *request, tfc_dtype dtype,
                   const tfc_shape *shape) {
  if (cx->status != TFC_OK)
    return NULL;
  tfc_device device = request->inputs[0] ? request->inputs[0]->storage->device : cx->device;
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
