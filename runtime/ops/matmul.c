#include "runtime/core/matrix.h"
#include "runtime/ops/ops.h"

static gradient_fn matmul_gradient;

static matrix_form form_of(const tfc_tensor *x) {
  return matrix_form_of(x->shape.rank, x->shape.dims, x->strides);
}

static tfc_tensor *multiply(context *cx, tfc_tensor *a, tfc_tensor *b) {
  if (!need_pair(cx, a, b, TFC_FLOAT32))
    return NULL;
  int64_t m = tfc_dim(a, -2), k = tfc_dim(a, -1), n = tfc_dim(b, -1);
  if (a->shape.rank < 2 || b->shape.rank < 2 || k != tfc_dim(b, -2))
    return fail_shapes(cx, &a->shape, &b->shape, "are not [..., m, k] and [..., k, n]");
  if (m > INT_MAX || k > INT_MAX || n > INT_MAX)
    return fail_shapes(cx, &a->shape, &b->shape, "are too large for BLAS");
  tfc_shape shape = a->shape, batch_of_b = b->shape;
  shape.rank -= 2;
  batch_of_b.rank -= 2;
  if (!shape_broadcast(&shape, &batch_of_b, &shape))
    return fail_shapes(cx, &a->shape, &b->shape, "have leading axes that do not broadcast");
  shape.dims[shape.rank++] = m;
  shape.dims[shape.rank++] = n;

  op_request request = {.op = OP_matmul, .gradient = matmul_gradient};
  request.inputs[0] = form_of(a).usable ? a : op_dense(cx, a);
  request.inputs[1] = form_of(b).usable ? b : op_dense(cx, b);
  return launch(cx, &request, TFC_FLOAT32, &shape);
}

static tfc_tensor *transposed(context *cx, tfc_tensor *x) {
  return op_transpose(cx, x, -2, -1);
}

static tfc_tensor *matmul_gradient(context *cx, const node *of, int input) {
  tfc_tensor *a = of->request.inputs[0], *b = of->request.inputs[1];
  /* A gradient laid out like its input needs no copy once that input's transpose is undone. */
  if (form_of(of->request.inputs[input]).transposed) {
    tfc_tensor *grad = transposed(cx, of->grad);
    return transposed(cx, input == 0 ? multiply(cx, b, grad) : multiply(cx, grad, a));
  }
  return input == 0 ? multiply(cx, of->grad, transposed(cx, b))
                    : multiply(cx, transposed(cx, a), of->grad);
}

static tfc_tensor *matmul(context *cx, tfc_tensor *a, tfc_tensor *b) {
  if (!need_pair(cx, a, b, TFC_FLOAT32))
    return NULL;
  if (a->shape.rank <= 2 || b->shape.rank != 2 || tfc_dim(a, -1) != tfc_dim(b, 0))
    return multiply(cx, a, b);
  /* A batch times one matrix is one tall product, in the backward pass too. */
  tfc_shape shape = a->shape;
  axis_span rows = shape_span(&shape, shape.rank - 1, shape.rank);
  shape.dims[shape.rank - 1] = tfc_dim(b, 1);
  return op_reshape(cx, multiply(cx, op_reshape(cx, a, TFC_SHAPE(rows.outer, rows.size)), b),
                    shape);
}

tfc_tensor *tfc_matmul_at(const tfc_site *site, tfc_tensor *a, tfc_tensor *b) {
  RETURN_TENSOR(site, matmul(cx, a, b));
}
