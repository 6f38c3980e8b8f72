/* The ops that other ops and gradients are built from. Each passes NULL on (see context.h). */
#ifndef RUNTIME_OPS_OPS_H
#define RUNTIME_OPS_OPS_H

#include "runtime/core/autograd.h"

struct tfc_rng {
  uint64_t state;
};

tfc_tensor *op_fill(context *cx, const tfc_shape *shape, double value, const char *name);
tfc_tensor *op_copy(context *cx, tfc_tensor *x);
tfc_tensor *op_cast(context *cx, tfc_tensor *x, tfc_dtype dtype);
/* `x` itself if it is densely packed, else a copy. */
tfc_tensor *op_dense(context *cx, tfc_tensor *x);
/* `x` itself if it is on `device`, else a copy there. */
tfc_tensor *op_on_device(context *cx, tfc_tensor *x, tfc_device device);

tfc_tensor *op_reshape(context *cx, tfc_tensor *x, tfc_shape shape);
tfc_tensor *op_unsqueeze(context *cx, tfc_tensor *x, int axis);
tfc_tensor *op_transpose(context *cx, tfc_tensor *x, int axis_a, int axis_b);
tfc_tensor *op_expand(context *cx, tfc_tensor *x, const tfc_shape *shape);
tfc_tensor *op_detach(context *cx, tfc_tensor *x);
/* A new view of all of `x`, which passes gradients on. */
static inline tfc_tensor *op_alias(context *cx, tfc_tensor *x) {
  return op_expand(cx, x, &x->shape);
}

/* These two copy values out, and tell no observer of a read. The second gives doubles, to be freed,
 * or NULL. */
void copy_values(context *cx, tfc_tensor *x, void *buffer);
double *values_of(context *cx, tfc_tensor *x);

/* Elementwise ops on float32. */
tfc_tensor *op_unary(context *cx, op_id op, tfc_tensor *x);
tfc_tensor *op_binary(context *cx, op_id op, tfc_tensor *a, tfc_tensor *b);
tfc_tensor *op_with_scalar(context *cx, op_id op, tfc_tensor *a, double b);
tfc_tensor *op_compare(context *cx, op_id op, tfc_tensor *a, tfc_tensor *b);
tfc_tensor *op_clamp(context *cx, tfc_tensor *x, double low, double high);

tfc_tensor *op_reduce(context *cx, op_id op, tfc_tensor *x, int axis);
/* Undoes the broadcasting of `shape` to that of `x`. */
tfc_tensor *op_sum_to_shape(context *cx, tfc_tensor *x, const tfc_shape *shape);

/* The gradient of an op that leaves values as they are. */
gradient_fn gradient_unchanged;
/* Runs a dedicated kernel for the gradient of `input`. The kernel gets the output's gradient,
 * densely packed, then `a` and `b` unless they are NULL, and the forward op's scalars and
 * attributes. */
tfc_tensor *gradient_by_kernel(context *cx, const node *of, int input, op_id kernel, tfc_tensor *a,
                               tfc_tensor *b);

#endif
