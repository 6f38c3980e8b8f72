#include "runtime/ops/ops.h"

static tfc_tensor *spread(context *cx, const node *of, int input, tfc_tensor *grad) {
  if (of->output->shape.rank > 0)
    grad = op_unsqueeze(cx, grad, of->request.attributes.span.axis);
  return op_expand(cx, grad, &of->request.inputs[input]->shape);
}

static tfc_tensor *sum_gradient(context *cx, const node *of, int input) {
  return spread(cx, of, input, of->grad);
}

static tfc_tensor *mean_gradient(context *cx, const node *of, int input) {
  double count = (double)of->request.attributes.span.size;
  return spread(cx, of, input, op_with_scalar(cx, OP_div_scalar, of->grad, count));
}

static tfc_tensor *max_gradient(context *cx, const node *of, int input) {
  return gradient_by_kernel(cx, of, input, OP_max_backward, of->request.inputs[0], NULL);
}

static gradient_fn *const gradients[OP_COUNT] = {
    [OP_sum] = sum_gradient, [OP_mean] = mean_gradient, [OP_max] = max_gradient};

static tfc_tensor *reduce_span(context *cx, op_id op, tfc_tensor *x, axis_span span,
                               const tfc_shape *shape) {
  op_request request = {
      .op = op, .inputs = {op_dense(cx, x)}, .attributes.span = span, .gradient = gradients[op]};
  return launch(cx, &request, op == OP_argmax ? TFC_INT32 : TFC_FLOAT32, shape);
}

tfc_tensor *op_reduce(context *cx, op_id op, tfc_tensor *x, int axis) {
  bool all = axis == TFC_ALL_AXES;
  if (!need_float(cx, x) || (!all && !shape_resolve_axis(cx, &x->shape, &axis)))
    return NULL;
  axis_span span = shape_span(&x->shape, all ? 0 : axis, all ? x->shape.rank : axis + 1);
  if ((op == OP_max || op == OP_argmax) && span.size == 0)
    return fail(cx, TFC_ERROR_SHAPE, "shape %s has no element to pick", SHAPE_TEXT(x->shape));
  if (op == OP_argmax && span.size > INT32_MAX)
    return fail(cx, TFC_ERROR_SHAPE, "shape %s is too long for int32", SHAPE_TEXT(x->shape));
  tfc_shape shape = all ? TFC_SCALAR : shape_without(&x->shape, axis);
  return reduce_span(cx, op, x, span, &shape);
}

tfc_tensor *op_sum_to_shape(context *cx, tfc_tensor *x, const tfc_shape *shape) {
  if (!x || shape_equal(&x->shape, shape))
    return x;
  int rank = x->shape.rank, added = rank - shape->rank;
  /* One sum for each run of axes that the target lacks or has as 1. */
  for (int first = 0, end; x && first < rank; first = end + 1) {
    tfc_shape reduced = x->shape;
    for (end = first; end < rank && (end < added || shape->dims[end - added] == 1); end++)
      reduced.dims[end] = 1;
    axis_span span = shape_span(&x->shape, first, end);
    if (span.size == 1)
      continue;
    if (shape_count(&reduced) == shape_count(shape))
      return reduce_span(cx, OP_sum, x, span, shape);
    x = reduce_span(cx, OP_sum, x, span, &reduced);
  }
  return op_reshape(cx, x, *shape);
}

tfc_tensor *tfc_sum_at(const tfc_site *site, tfc_tensor *x, int axis) {
  RETURN_TENSOR(site, op_reduce(cx, OP_sum, x, axis));
}

tfc_tensor *tfc_mean_at(const tfc_site *site, tfc_tensor *x, int axis) {
  RETURN_TENSOR(site, op_reduce(cx, OP_mean, x, axis));
}

tfc_tensor *tfc_max_at(const tfc_site *site, tfc_tensor *x, int axis) {
  RETURN_TENSOR(site, op_reduce(cx, OP_max, x, axis));
}

tfc_tensor *tfc_argmax_at(const tfc_site *site, tfc_tensor *x, int axis) {
  RETURN_TENSOR(site, op_reduce(cx, OP_argmax, x, axis));
}
