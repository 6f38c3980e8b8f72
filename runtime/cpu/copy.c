/* Kernels that fill, move and convert elements. */
#include "runtime/core/formulas.h"
#include "runtime/cpu/reader.h"

tfc_status cpu_import(const tfc_call *call) {
  const tfc_operand *output = &call->outputs[0];
  if (output->storage_bytes > 0)
    memcpy(output->data, attributes_of(call)->source, output->storage_bytes);
  return TFC_OK;
}

tfc_status cpu_transfer(const tfc_call *call) {
  const tfc_operand *from = &call->inputs[0], *to = &call->outputs[0];
  if (to->storage_bytes == 0)
    return TFC_OK;
  return backend_of(from->device)
      ->copy_to_host(from->device.index, to->data, from->data, to->storage_bytes);
}

tfc_status cpu_fill(const tfc_call *call) {
  float *output = call->outputs[0].data, value = (float)call->scalars[0];
  for (int64_t i = 0, count = count_of(&call->outputs[0]); i < count; i++)
    output[i] = value;
  return TFC_OK;
}

tfc_status cpu_arange(const tfc_call *call) {
  int32_t *output = call->outputs[0].data;
  for (int32_t i = 0; i < call->outputs[0].shape[0]; i++)
    output[i] = i;
  return TFC_OK;
}

static tfc_status copy_operand(const tfc_operand *source, const tfc_operand *target) {
  reader from = reader_open(source, target);
  reader_copy(&from, target->data, count_of(target));
  return TFC_OK;
}

tfc_status cpu_copy(const tfc_call *call) {
  return copy_operand(&call->inputs[0], &call->outputs[0]);
}

tfc_status cpu_assign(const tfc_call *call) {
  return copy_operand(&call->inputs[1], &call->outputs[0]);
}

tfc_status cpu_concat(const tfc_call *call) {
  const tfc_operand *output = &call->outputs[0];
  axis_span span = attributes_of(call)->span;
  char *to = output->data;
  for (int64_t outer = 0; outer < span.outer; outer++)
    for (uint32_t input = 0; input < call->input_count; input++) {
      size_t bytes = call->inputs[input].shape[span.axis] * span.inner * dtype_size(output->dtype);
      to = mempcpy(to, (const char *)call->inputs[input].data + outer * bytes, bytes);
    }
  return TFC_OK;
}

tfc_status cpu_slice_backward(const tfc_call *call) {
  const op_attributes *attributes = attributes_of(call);
  axis_span span = attributes->slice.span;
  int64_t count = attributes->slice.count, step = attributes->slice.step;
  int64_t rows_per_copy = step == 1 ? count : 1;
  const float *grad = call->inputs[0].data;
  float *whole = zeroed_output(call);
  for (int64_t outer = 0; outer < span.outer; outer++)
    for (int64_t row = 0; row < count; row += rows_per_copy)
      memcpy(whole + (outer * span.size + attributes->slice.start + row * step) * span.inner,
             grad + (outer * count + row) * span.inner, rows_per_copy * span.inner * sizeof *grad);
  return TFC_OK;
}

/* Defines a loop that converts an array. */
#define CONVERTER(name, from_type, to_type, convert)                                               \
  VECTORISED static void name(const void *restrict from, void *restrict to, int64_t count) {       \
    for (int64_t i = 0; i < count; i++)                                                            \
      ((to_type *)to)[i] = convert(((const from_type *)from)[i]);                                  \
  }

CONVERTER(copy_floats, float, float, (float))
CONVERTER(widen_float16, uint16_t, float, float_of_float16)
CONVERTER(widen_bfloat16, uint16_t, float, float_of_bfloat16)
CONVERTER(widen_int32, int32_t, float, (float))
CONVERTER(narrow_to_float16, float, uint16_t, float16_of_float)
CONVERTER(narrow_to_bfloat16, float, uint16_t, bfloat16_of_float)
CONVERTER(narrow_to_int32, float, int32_t, int32_of_float)

static const struct {
  void (*widen)(const void *from, void *to, int64_t count);
  void (*narrow)(const void *from, void *to, int64_t count);
} converters[] = {
    [TFC_FLOAT32] = {copy_floats, copy_floats},
    [TFC_FLOAT16] = {widen_float16, narrow_to_float16},
    [TFC_BFLOAT16] = {widen_bfloat16, narrow_to_bfloat16},
    [TFC_INT32] = {widen_int32, narrow_to_int32},
};

static void cast_block(const tfc_call *call, int64_t count, void *output,
                       const void *const *inputs) {
  float floats[BLOCK];
  converters[call->inputs[0].dtype].widen(inputs[0], floats, count);
  converters[call->outputs[0].dtype].narrow(floats, output, count);
}

tfc_status cpu_cast(const tfc_call *call) {
  return map_blocks(call, cast_block);
}
