/* Ops that rearrange elements. */
#include "runtime/ops/ops.h"

#include <inttypes.h>
#include <string.h>

static layout layout_of(const tfc_tensor *x) {
  layout view = {.shape = x->shape, .offset = x->offset};
  memcpy(view.strides, x->strides, sizeof view.strides);
  return view;
}

static tfc_tensor *reshape_gradient(context *cx, const node *of, int input) {
  return op_reshape(cx, of->grad, of->request.inputs[input]->shape);
}

static tfc_tensor *view_as(context *cx, tfc_tensor *x, const layout *view) {
  op_request request = {.op = OP_reshape, .inputs = {x}, .gradient = reshape_gradient};
  return launch_view(cx, &request, view);
}

tfc_tensor *op_reshape(context *cx, tfc_tensor *x, tfc_shape shape) {
  if (!need_tensor(cx, x) || !shape_check_rank(cx, shape.rank))
    return NULL;
  tfc_shape resolved = shape;
  int64_t *inferred = NULL, count = shape_count(&x->shape);
  for (int axis = 0; axis < shape.rank && !inferred; axis++)
    if (shape.dims[axis] == -1)
      *(inferred = &resolved.dims[axis]) = 1;
  if (!shape_check(cx, &resolved))
    return NULL;
  int64_t given = shape_count(&resolved);
  if (inferred && given > 0)
    *inferred = count / given;
  if (shape_count(&resolved) != count)
    return fail_shapes(cx, &x->shape, &shape, "cannot hold the same number of elements");
  if (!(x = op_dense(cx, x)))
    return NULL;
  layout view = dense_layout(&resolved, x->offset);
  return view_as(cx, x, &view);
}

tfc_tensor *op_unsqueeze(context *cx, tfc_tensor *x, int axis) {
  if (!need_tensor(cx, x))
    return NULL;
  layout view = layout_of(x);
  if (!shape_append(cx, &view.shape, 1))
    return NULL;
  if (axis < -view.shape.rank || axis >= view.shape.rank)
    return fail(cx, TFC_ERROR_SHAPE, "cannot insert axis %d into shape %s", axis,
                SHAPE_TEXT(x->shape));
  if (axis < 0)
    axis += view.shape.rank;
  for (int moved = axis; moved < x->shape.rank; moved++) {
    view.shape.dims[moved + 1] = x->shape.dims[moved];
    view.strides[moved + 1] = x->strides[moved];
  }
  view.shape.dims[axis] = view.strides[axis] = 1;
  return view_as(cx, x, &view);
}

static gradient_fn permute_gradient;

static tfc_tensor *permute(context *cx, tfc_tensor *x, const int *order, int count) {
  if (!need_tensor(cx, x))
    return NULL;
  if (count != x->shape.rank)
    return fail(cx, TFC_ERROR_SHAPE, "the order has %d axes, but shape %s has %d", count,
                SHAPE_TEXT(x->shape), x->shape.rank);
  if (!order && count > 0)
    return fail_on_null(cx, "the order");
  op_request request = {.op = OP_permute, .inputs = {x}, .gradient = permute_gradient};
  layout view = layout_of(x);
  bool taken[TFC_MAX_RANK] = {false};
  for (int axis = 0; axis < count; axis++) {
    int from = order[axis];
    if (!shape_resolve_axis(cx, &x->shape, &from))
      return NULL;
    if (taken[from])
      return fail(cx, TFC_ERROR_ARGUMENT, "the order has axis %d twice", from);
    taken[from] = true;
    request.attributes.order[axis] = from;
    view.shape.dims[axis] = x->shape.dims[from];
    view.strides[axis] = x->strides[from];
  }
  return launch_view(cx, &request, &view);
}

static tfc_tensor *permute_gradient(context *cx, const node *of, int input) {
  int rank = of->request.inputs[input]->shape.rank, inverse[TFC_MAX_RANK] = {0};
  for (int axis = 0; axis < rank; axis++)
    inverse[of->request.attributes.order[axis]] = axis;
  return permute(cx, of->grad, inverse, rank);
}

tfc_tensor *op_transpose(context *cx, tfc_tensor *x, int axis_a, int axis_b) {
  if (!need_tensor(cx, x) || !shape_resolve_axis(cx, &x->shape, &axis_a) ||
      !shape_resolve_axis(cx, &x->shape, &axis_b))
    return NULL;
  int order[TFC_MAX_RANK];
  for (int axis = 0; axis < TFC_MAX_RANK; axis++)
    order[axis] = axis == axis_a ? axis_b : axis == axis_b ? axis_a : axis;
  return permute(cx, x, order, x->shape.rank);
}

static tfc_tensor *slice_gradient(context *cx, const node *of, int input) {
  return gradient_by_kernel(cx, of, input, OP_slice_backward, NULL, NULL);
}

static tfc_tensor *slice(context *cx, tfc_tensor *x, int axis, int64_t start, int64_t stop,
                         int64_t step) {
  if (!need_tensor(cx, x) || !shape_resolve_axis(cx, &x->shape, &axis))
    return NULL;
  if (step < 1)
    return fail(cx, TFC_ERROR_ARGUMENT, "the step must be at least 1, not %" PRId64, step);
  int64_t size = x->shape.dims[axis];
  int64_t first = start < 0 ? start + size : start, end = stop < 0 ? stop + size : stop;
  if (first < 0 || first > end || end > size)
    return fail(cx, TFC_ERROR_SHAPE, "%" PRId64 " to %" PRId64 " is not a range on axis %d of %s",
                start, stop, axis, SHAPE_TEXT(x->shape));
  int64_t count = end > first ? (end - first - 1) / step + 1 : 0;
  layout view = layout_of(x);
  view.shape.dims[axis] = count;
  if (shape_count(&view.shape) > 0)
    view.offset += first * x->strides[axis];
  if (count > 1)
    view.strides[axis] *= step;
  op_request request = {
      .op = OP_slice,
      .inputs = {x},
      .attributes.slice = {shape_span(&x->shape, axis, axis + 1), first, step, count},
      .gradient = slice_gradient};
  return launch_view(cx, &request, &view);
}

tfc_tensor *op_expand(context *cx, tfc_tensor *x, const tfc_shape *shape) {
  if (!need_tensor(cx, x) || !shape_check(cx, shape))
    return NULL;
  if (!shape_expands_to(&x->shape, shape))
    return fail_shapes(cx, &x->shape, shape, "do not broadcast to the second");
  layout view = {.shape = *shape, .offset = x->offset};
  for (int axis = 0; axis < x->shape.rank; axis++)
    if (x->shape.dims[axis] != 1)
      view.strides[shape->rank - x->shape.rank + axis] = x->strides[axis];
  op_request request = {.op = OP_expand, .inputs = {x}, .gradient = gradient_unchanged};
  return launch_view(cx, &request, &view);
}

tfc_tensor *op_detach(context *cx, tfc_tensor *x) {
  if (!need_tensor(cx, x))
    return NULL;
  layout view = layout_of(x);
  return launch_view(cx, &(op_request){.op = OP_detach, .inputs = {x}}, &view);
}

static tfc_tensor *concat_gradient(context *cx, const node *of, int input) {
  int axis = of->request.attributes.span.axis;
  int64_t border = of->request.inputs[0]->shape.dims[axis];
  return input == 0 ? slice(cx, of->grad, axis, 0, border, 1)
                    : slice(cx, of->grad, axis, border, of->grad->shape.dims[axis], 1);
}

static tfc_tensor *concat(context *cx, tfc_tensor *a, tfc_tensor *b, int axis) {
  if (!need_tensor(cx, a) || !need_tensor(cx, b) || !shape_resolve_axis(cx, &a->shape, &axis))
    return NULL;
  if (a->dtype != b->dtype)
    return fail_dtypes(cx, a, b, "operands of one dtype");
  tfc_shape shape = a->shape;
  shape.dims[axis] = tfc_dim(b, axis);
  if (!shape_equal(&shape, &b->shape))
    return fail_shapes(cx, &a->shape, &b->shape, "may differ only on the axis that is joined");
  shape.dims[axis] += a->shape.dims[axis];
  op_request request = {.op = OP_concat,
                        .inputs = {op_dense(cx, a)},
                        .attributes.span = shape_span(&a->shape, axis, axis + 1),
                        .gradient = concat_gradient};
  request.inputs[1] = op_dense(cx, b);
  return launch(cx, &request, a->dtype, &shape);
}

tfc_tensor *tfc_reshape_at(const tfc_site *site, tfc_tensor *x, tfc_shape shape) {
  RETURN_TENSOR(site, op_reshape(cx, x, shape));
}

tfc_tensor *tfc_unsqueeze_at(const tfc_site *site, tfc_tensor *x, int axis) {
  RETURN_TENSOR(site, op_unsqueeze(cx, x, axis));
}

tfc_tensor *tfc_transpose_at(const tfc_site *site, tfc_tensor *x, int axis_a, int axis_b) {
  RETURN_TENSOR(site, op_transpose(cx, x, axis_a, axis_b));
}

tfc_tensor *tfc_permute_at(const tfc_site *site, tfc_tensor *x, const int *order, int count) {
  RETURN_TENSOR(site, permute(cx, x, order, count));
}

tfc_tensor *tfc_slice_at(const tfc_site *site, tfc_tensor *x, int axis, int64_t start, int64_t stop,
                         int64_t step) {
  RETURN_TENSOR(site, slice(cx, x, axis, start, stop, step));
}

tfc_tensor *tfc_expand_at(const tfc_site *site, tfc_tensor *x, tfc_shape shape) {
  RETURN_TENSOR(site, op_expand(cx, x, &shape));
}

tfc_tensor *tfc_detach_at(const tfc_site *site, tfc_tensor *x) {
  RETURN_TENSOR(site, op_detach(cx, x));
}

tfc_tensor *tfc_concat_at(const tfc_site *site, tfc_tensor *a, tfc_tensor *b, int axis) {
  RETURN_TENSOR(site, concat(cx, a, b, axis));
}
