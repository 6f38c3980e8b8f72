/* Ops that make, copy and convert tensors. */
#include "runtime/core/backend.h"
#include "runtime/ops/ops.h"

#include <inttypes.h>

static tfc_tensor *import(context *cx, const void *data, tfc_dtype dtype, const tfc_shape *shape) {
  if (!shape_check(cx, shape))
    return NULL;
  if (!data && shape_count(shape) > 0)
    return fail_on_null(cx, "the data");
  cx->phase = TFC_PHASE_INPUT;
  return launch(cx, &(op_request){.op = OP_import, .attributes.source = data}, dtype, shape);
}

tfc_tensor *op_fill(context *cx, const tfc_shape *shape, double value, const char *name) {
  op_request request = {.op = OP_fill, .scalars = {value}, .scalar_count = 1, .output_name = name};
  return launch(cx, &request, TFC_FLOAT32, shape);
}

static tfc_tensor *arange(context *cx, int64_t count) {
  if (count > INT32_MAX)
    return fail(cx, TFC_ERROR_ARGUMENT, "%" PRId64 " is too large for int32", count);
  return launch(cx, &(op_request){.op = OP_arange}, TFC_INT32, &TFC_SHAPE(count));
}

static tfc_tensor *one_hot(context *cx, tfc_tensor *indices, int64_t classes) {
  if (!need_dtype(cx, indices, TFC_INT32))
    return NULL;
  tfc_shape shape = indices->shape;
  if (!shape_append(cx, &shape, classes))
    return NULL;
  op_request request = {.op = OP_one_hot, .inputs = {op_dense(cx, indices)}};
  return launch(cx, &request, TFC_FLOAT32, &shape);
}

tfc_tensor *op_cast(context *cx, tfc_tensor *x, tfc_dtype dtype) {
  if (!need_tensor(cx, x))
    return NULL;
  op_request request = {
      .op = dtype == x->dtype ? OP_copy : OP_cast, .inputs = {x}, .gradient = gradient_unchanged};
  return launch(cx, &request, dtype, &x->shape);
}

tfc_tensor *op_copy(context *cx, tfc_tensor *x) {
  return op_cast(cx, x, tfc_dtype_of(x));
}

tfc_tensor *op_dense(context *cx, tfc_tensor *x) {
  return x && tensor_is_dense(x) ? x : op_copy(cx, x);
}

static gradient_fn transfer_gradient;

static tfc_tensor *transfer(context *cx, tfc_tensor *x, tfc_device device) {
  if (!need_tensor(cx, x) || !device_open(cx, device))
    return NULL;
  op_request request = {
      .op = OP_transfer, .inputs = {op_dense(cx, x)}, .gradient = transfer_gradient};
  tfc_device before = cx->device;
  cx->device = device;
  tfc_tensor *result = launch(cx, &request, x->dtype, &x->shape);
  cx->device = before;
  return result;
}

tfc_tensor *op_on_device(context *cx, tfc_tensor *x, tfc_device device) {
  return x && same_device(x->storage->device, device) ? x : transfer(cx, x, device);
}

static tfc_tensor *transfer_gradient(context *cx, const node *of, int input) {
  return op_on_device(cx, of->grad, of->request.inputs[input]->storage->device);
}

tfc_tensor *tfc_import_at(const tfc_site *site, const void *data, tfc_dtype dtype,
                          tfc_shape shape) {
  RETURN_TENSOR(site, import(cx, data, dtype, &shape));
}

tfc_tensor *tfc_empty_at(const tfc_site *site, tfc_dtype dtype, tfc_shape shape) {
  RETURN_TENSOR(site, launch(cx, &(op_request){.op = OP_empty}, dtype, &shape));
}

tfc_tensor *tfc_full_at(const tfc_site *site, tfc_shape shape, double value) {
  RETURN_TENSOR(site, op_fill(cx, &shape, value, NULL));
}

tfc_tensor *tfc_zeros_at(const tfc_site *site, tfc_shape shape) {
  RETURN_TENSOR(site, op_fill(cx, &shape, 0, NULL));
}

tfc_tensor *tfc_arange_at(const tfc_site *site, int64_t count) {
  RETURN_TENSOR(site, arange(cx, count));
}

tfc_tensor *tfc_one_hot_at(const tfc_site *site, tfc_tensor *indices, int64_t classes) {
  RETURN_TENSOR(site, one_hot(cx, indices, classes));
}

tfc_tensor *tfc_copy_at(const tfc_site *site, tfc_tensor *x) {
  RETURN_TENSOR(site, op_copy(cx, x));
}

tfc_tensor *tfc_to_device_at(const tfc_site *site, tfc_tensor *x, tfc_device device) {
  RETURN_TENSOR(site, transfer(cx, x, device));
}

tfc_tensor *tfc_cast_at(const tfc_site *site, tfc_tensor *x, tfc_dtype dtype) {
  RETURN_TENSOR(site, op_cast(cx, x, dtype));
}
