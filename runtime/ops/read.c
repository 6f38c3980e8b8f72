/* Copying values out to the program. */
#include "runtime/core/backend.h"
#include "runtime/core/half.h"
#include "runtime/ops/ops.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void copy_values(context *cx, tfc_tensor *x, void *buffer) {
  size_t bytes = shape_count(&x->shape) * dtype_size(x->dtype);
  bool built_graph = cx->builds_graph;
  void *stream;
  cx->builds_graph = false;
  x = bytes && tensor_begin_reading(cx, x, &stream) ? op_dense(cx, x) : NULL;
  cx->builds_graph = built_graph;
  if (!x)
    return;
  tfc_operand from = tensor_describe(x);
  const backend *source = backend_of(from.device);
  backend_check(cx, source->copy_to_host(from.device.index, buffer, from.data, bytes));
}

static double number_at(const void *element, tfc_dtype dtype) {
  union {
    float single;
    uint16_t half;
    int32_t integer;
  } value = {0};
  memcpy(&value, element, dtype_size(dtype));
  switch (dtype) {
  case TFC_FLOAT16:
    return float_of_float16(value.half);
  case TFC_BFLOAT16:
    return float_of_bfloat16(value.half);
  case TFC_INT32:
    return value.integer;
  default:
    return value.single;
  }
}

double *values_of(context *cx, tfc_tensor *x) {
  int64_t count = need_tensor(cx, x) ? shape_count(&x->shape) : -1;
  double *values = count < 0 ? NULL : allocate_record(cx, (count + 1) * sizeof *values);
  if (!values)
    return NULL;
  copy_values(cx, x, values);
  /* From the end, as they widen in place. */
  for (int64_t i = count; i-- > 0;)
    values[i] = number_at((char *)values + i * dtype_size(x->dtype), x->dtype);
  if (cx->status == TFC_OK)
    return values;
  free(values);
  return NULL;
}

static void read_values(context *cx, tfc_tensor *x, void *buffer, size_t bytes) {
  size_t size = shape_count(&x->shape) * dtype_size(x->dtype);
  if (bytes != size) {
    fail(cx, TFC_ERROR_ARGUMENT, "%s %s takes %zu bytes, but the buffer has %zu",
         dtype_name(x->dtype), SHAPE_TEXT(x->shape), size, bytes);
    return;
  }
  if (size == 0)
    return;
  if (!need(cx, buffer, "the buffer"))
    return;
  if (tensor_announce(cx, TFC_EVENT_READ, x))
    copy_values(cx, x, buffer);
}

tfc_status tfc_read_at(const tfc_site *site, tfc_tensor *x, void *buffer, size_t bytes) {
  context cx = CONTEXT(site);
  if (need_tensor(&cx, x))
    read_values(&cx, x, buffer, bytes);
  return context_end(&cx);
}

double tfc_item_at(const tfc_site *site, tfc_tensor *x) {
  context cx = CONTEXT(site);
  uint32_t value = 0;
  if (!need_tensor(&cx, x))
    return NAN;
  if (shape_count(&x->shape) != 1)
    fail(&cx, TFC_ERROR_SHAPE, "needs one element but got shape %s; use tfc_read",
         SHAPE_TEXT(x->shape));
  else
    read_values(&cx, x, &value, dtype_size(x->dtype));
  return context_end(&cx) == TFC_OK ? number_at(&value, x->dtype) : NAN;
}
