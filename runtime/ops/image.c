/* Convolution and pooling, on [batch, height, width, channels]. */
#include "runtime/ops/ops.h"

#include <inttypes.h>
#include <limits.h>

static tfc_tensor *slide(context *cx, const op_request *request, const tfc_shape *images,
                         int64_t channels) {
  window w = request->attributes.window;
  if (w.rows < 1 || w.columns < 1 || w.stride < 1 || w.padding < 0)
    return fail(cx, TFC_ERROR_ARGUMENT,
                "the window (%" PRId64 " x %" PRId64 ") and the stride (%" PRId64
                ") must be positive, and the padding (%" PRId64 ") not negative",
                w.rows, w.columns, w.stride, w.padding);
  int64_t spare_rows = images->dims[1] + 2 * w.padding - w.rows;
  int64_t spare_columns = images->dims[2] + 2 * w.padding - w.columns;
  if (spare_rows < 0 || spare_columns < 0)
    return fail(cx, TFC_ERROR_SHAPE,
                "a %" PRId64 " x %" PRId64 " window does not fit images %s with padding %" PRId64,
                w.rows, w.columns, SHAPE_TEXT(*images), w.padding);
  tfc_shape shape =
      TFC_SHAPE(images->dims[0], spare_rows / w.stride + 1, spare_columns / w.stride + 1, channels);
  return launch(cx, request, TFC_FLOAT32, &shape);
}

static tfc_tensor *conv2d_gradient(context *cx, const node *of, int input) {
  tfc_tensor *x = of->request.inputs[0], *weight = of->request.inputs[1];
  if (input == 0)
    return gradient_by_kernel(cx, of, input, OP_conv2d_backward_input, weight, NULL);
  if (input == 1)
    return gradient_by_kernel(cx, of, input, OP_conv2d_backward_weight, x, NULL);
  return of->grad;
}

static tfc_tensor *conv2d(context *cx, tfc_tensor *x, tfc_tensor *weight, tfc_tensor *bias,
                          int stride, int padding) {
  if (!need_pair(cx, x, weight, TFC_FLOAT32) || !need_float(cx, bias))
    return NULL;
  const int64_t *kernel = weight->shape.dims;
  if (x->shape.rank != 4 || weight->shape.rank != 4 || x->shape.dims[3] != kernel[2] ||
      shape_count(&weight->shape) == 0)
    return fail_shapes(cx, &x->shape, &weight->shape,
                       "are not [batch, height, width, in] and [rows, columns, in, out]");
  if (!shape_equal(&bias->shape, &TFC_SHAPE(kernel[3])))
    return fail_shapes(cx, &weight->shape, &bias->shape,
                       "are not [rows, columns, in, out] and [out]");
  if (shape_count(&weight->shape) > INT_MAX || x->shape.dims[2] + 2 * (int64_t)padding > INT_MAX)
    return fail_shapes(cx, &x->shape, &weight->shape, "are too large for BLAS");
  op_request request = {.op = OP_conv2d,
                        .attributes.window = {kernel[0], kernel[1], stride, padding},
                        .gradient = conv2d_gradient};
  request.inputs[0] = op_dense(cx, x);
  request.inputs[1] = op_dense(cx, weight);
  request.inputs[2] = op_dense(cx, bias);
  return slide(cx, &request, &x->shape, kernel[3]);
}

static tfc_tensor *pool_gradient(context *cx, const node *of, int input) {
  if (of->request.op == OP_avg_pool2d)
    return gradient_by_kernel(cx, of, input, OP_avg_pool2d_backward, NULL, NULL);
  tfc_tensor *x = of->request.inputs[0];
  window w = of->request.attributes.window;
  /* Windows that overlap add their gradients up, which can overflow. Others only copy them. */
  op_request request = {.op = OP_max_pool2d_backward,
                        .inputs = {op_dense(cx, of->grad), x, of->output},
                        .attributes.window = w,
                        .output_flags = w.stride >= w.rows ? TFC_OPERAND_SELECTED : 0};
  return launch(cx, &request, TFC_FLOAT32, &x->shape);
}

static tfc_tensor *pool(context *cx, op_id op, tfc_tensor *x, int size, int stride) {
  if (!need_float(cx, x))
    return NULL;
  if (x->shape.rank != 4)
    return fail(cx, TFC_ERROR_SHAPE, "shape %s is not [batch, height, width, channels]",
                SHAPE_TEXT(x->shape));
  op_request request = {.op = op,
                        .inputs = {op_dense(cx, x)},
                        .attributes.window = {size, size, stride, 0},
                        .gradient = pool_gradient};
  return slide(cx, &request, &x->shape, x->shape.dims[3]);
}

tfc_tensor *tfc_conv2d_at(const tfc_site *site, tfc_tensor *x, tfc_tensor *weight, tfc_tensor *bias,
                          int stride, int padding) {
  RETURN_TENSOR(site, conv2d(cx, x, weight, bias, stride, padding));
}

tfc_tensor *tfc_max_pool2d_at(const tfc_site *site, tfc_tensor *x, int size, int stride) {
  RETURN_TENSOR(site, pool(cx, OP_max_pool2d, x, size, stride));
}

tfc_tensor *tfc_avg_pool2d_at(const tfc_site *site, tfc_tensor *x, int size, int stride) {
  RETURN_TENSOR(site, pool(cx, OP_avg_pool2d, x, size, stride));
}
