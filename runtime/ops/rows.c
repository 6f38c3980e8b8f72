/* Ops on the rows of a tensor, which lie along its last axis. */
#include "runtime/ops/ops.h"

static axis_span rows_of(const tfc_tensor *x) {
  return shape_span(&x->shape, x->shape.rank - 1, x->shape.rank);
}

static tfc_tensor *softmax_gradient(context *cx, const node *of, int input) {
  op_id kernel = of->request.op == OP_softmax ? OP_softmax_backward : OP_log_softmax_backward;
  return gradient_by_kernel(cx, of, input, kernel, of->output, NULL);
}

static tfc_tensor *softmax_of_rows(context *cx, op_id op, tfc_tensor *x) {
  if (!x)
    return NULL;
  op_request request = {.op = op,
                        .inputs = {op_dense(cx, x)},
                        .attributes.span = rows_of(x),
                        .gradient = softmax_gradient};
  return launch(cx, &request, TFC_FLOAT32, &x->shape);
}

static tfc_tensor *softmax(context *cx, op_id op, tfc_tensor *x, int axis) {
  if (!need_float(cx, x) || !shape_resolve_axis(cx, &x->shape, &axis))
    return NULL;
  if (axis == x->shape.rank - 1)
    return softmax_of_rows(cx, op, x);
  return op_transpose(cx, softmax_of_rows(cx, op, op_transpose(cx, x, axis, -1)), axis, -1);
}

static tfc_tensor *layer_norm_gradient(context *cx, const node *of, int input) {
  tfc_tensor *x = of->request.inputs[0], *gain = of->request.inputs[1];
  if (input == 0)
    return gradient_by_kernel(cx, of, input, OP_layer_norm_backward_input, x, gain);
  if (input == 1)
    return gradient_by_kernel(cx, of, input, OP_layer_norm_backward_gain, x, NULL);
  return of->grad;
}

static tfc_tensor *layer_norm(context *cx, tfc_tensor *x, tfc_tensor *gain, tfc_tensor *bias,
                              double epsilon) {
  if (!need_pair(cx, x, gain, TFC_FLOAT32) || !need_float(cx, bias))
    return NULL;
  if (x->shape.rank == 0 || !shape_equal(&gain->shape, &TFC_SHAPE(tfc_dim(x, -1))))
    return fail_shapes(cx, &x->shape, &gain->shape, "are not [..., width] and [width]");
  if (!shape_equal(&gain->shape, &bias->shape))
    return fail_shapes(cx, &gain->shape, &bias->shape, "of the gain and the bias differ");
  if (!(epsilon >= 0))
    return fail(cx, TFC_ERROR_ARGUMENT, "epsilon must be at least 0, not %g", epsilon);
  op_request request = {.op = OP_layer_norm,
                        .scalars = {epsilon},
                        .scalar_count = 1,
                        .attributes.span = rows_of(x),
                        .gradient = layer_norm_gradient};
  request.inputs[0] = op_dense(cx, x);
  request.inputs[1] = op_dense(cx, gain);
  request.inputs[2] = op_dense(cx, bias);
  return launch(cx, &request, TFC_FLOAT32, &x->shape);
}

static tfc_tensor *launch_indexed(context *cx, op_id op, gradient_fn *gradient, tfc_tensor *x,
                                  tfc_tensor *indices, const tfc_shape *shape) {
  op_request request = {.op = op, .attributes.span = rows_of(x), .gradient = gradient};
  request.inputs[0] = op_dense(cx, x);
  request.inputs[1] = op_dense(cx, indices);
  return launch(cx, &request, TFC_FLOAT32, shape);
}

static tfc_tensor *embedding_gradient(context *cx, const node *of, int input) {
  return gradient_by_kernel(cx, of, input, OP_embedding_backward, of->request.inputs[1], NULL);
}

static tfc_tensor *embedding(context *cx, tfc_tensor *table, tfc_tensor *indices) {
  if (!need_pair(cx, table, indices, TFC_INT32))
    return NULL;
  if (table->shape.rank != 2)
    return fail_shapes(cx, &table->shape, &indices->shape, "are not [count, width] and [...]");
  tfc_shape shape = indices->shape;
  if (!shape_append(cx, &shape, table->shape.dims[1]))
    return NULL;
  return launch_indexed(cx, OP_embedding, embedding_gradient, table, indices, &shape);
}

static tfc_tensor *cross_entropy_gradient(context *cx, const node *of, int input) {
  return gradient_by_kernel(cx, of, input, OP_cross_entropy_backward, of->request.inputs[0],
                            of->request.inputs[1]);
}

static tfc_tensor *cross_entropy(context *cx, tfc_tensor *logits, tfc_tensor *labels) {
  if (!need_pair(cx, logits, labels, TFC_INT32))
    return NULL;
  tfc_shape examples = shape_without(&logits->shape, logits->shape.rank - 1);
  if (logits->shape.rank == 0 || !shape_equal(&examples, &labels->shape))
    return fail_shapes(cx, &logits->shape, &labels->shape, "are not [..., classes] and [...]");
  return launch_indexed(cx, OP_cross_entropy, cross_entropy_gradient, logits, labels, &TFC_SCALAR);
}

tfc_tensor *tfc_softmax_at(const tfc_site *site, tfc_tensor *x, int axis) {
  RETURN_TENSOR(site, softmax(cx, OP_softmax, x, axis));
}

tfc_tensor *tfc_log_softmax_at(const tfc_site *site, tfc_tensor *x, int axis) {
  RETURN_TENSOR(site, softmax(cx, OP_log_softmax, x, axis));
}

tfc_tensor *tfc_layer_norm_at(const tfc_site *site, tfc_tensor *x, tfc_tensor *gain,
                              tfc_tensor *bias, double epsilon) {
  RETURN_TENSOR(site, layer_norm(cx, x, gain, bias, epsilon));
}

tfc_tensor *tfc_embedding_at(const tfc_site *site, tfc_tensor *table, tfc_tensor *indices) {
  RETURN_TENSOR(site, embedding(cx, table, indices));
}

tfc_tensor *tfc_cross_entropy_at(const tfc_site *site, tfc_tensor *logits, tfc_tensor *labels) {
  RETURN_TENSOR(site, cross_entropy(cx, logits, labels));
}
