/* Copying values out to the program. */
#include "runtime/core/backend.h"
#include "runtime/core/half.h"
#include "runtime/ops/ops.h"

#include <math.h>

static void read_values(context *cx, tfc_tensor *x, void *buffer, size_t bytes) {
  size_t size = shape_count(&x->shape) * dtype_size(x->dtype);
  if (bytes != size) {
    fail(cx, TFC_ERROR_ARGUMENT, "%s %s takes %zu bytes, but the buffer has %zu",
         dtype_name(x->dtype), SHAPE_TEXT(x->shape), size, bytes);
    return;
  }
  if (size == 0)
    return;
  if (!buffer) {
    fail_on_null(cx, "the buffer");
    return;
  }
  cx->builds_graph = false;
  if (!tensor_announce(cx, TFC_EVENT_READ, x) || !(x = op_dense(cx, x)))
    return;
  tfc_operand from = tensor_describe(x);
  const backend *source = backend_of(from.device);
  backend_check(cx, source->copy_to_host(from.device.index, buffer, from.data, bytes));
}

tfc_status tfc_read_at(const tfc_site *site, tfc_tensor *x, void *buffer, size_t bytes) {
  context cx = CONTEXT(site);
  if (need_tensor(&cx, x))
    read_values(&cx, x, buffer, bytes);
  return context_end(&cx);
}

double tfc_item_at(const tfc_site *site, tfc_tensor *x) {
  context cx = CONTEXT(site);
  union {
    float single;
    uint16_t half;
    int32_t integer;
  } value = {0};
  if (!need_tensor(&cx, x))
    return NAN;
  if (shape_count(&x->shape) != 1)
    fail(&cx, TFC_ERROR_SHAPE, "needs one element but got shape %s; use tfc_read",
         SHAPE_TEXT(x->shape));
  else
    read_values(&cx, x, &value, dtype_size(x->dtype));
  if (context_end(&cx) != TFC_OK)
    return NAN;
  switch (x->dtype) {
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
