/* Elementwise ops and their derivatives. */
#include "runtime/ops/ops.h"

static tfc_tensor *launch_broadcast(context *cx, const op_request *request, tfc_dtype dtype) {
  tfc_shape shape = TFC_SCALAR;
  for (int i = 0; i < MAX_INPUTS && request->inputs[i]; i++)
    if (!shape_broadcast(&shape, &request->inputs[i]->shape, &shape))
      return fail_shapes(cx, &shape, &request->inputs[i]->shape, "do not broadcast");
  return launch(cx, request, dtype, &shape);
}

static tfc_tensor *gradient_times(context *cx, const node *of, tfc_tensor *factor) {
  return op_binary(cx, OP_mul, of->grad, factor);
}

static tfc_tensor *gradient_over(context *cx, const node *of, tfc_tensor *divisor) {
  return op_binary(cx, OP_div, of->grad, divisor);
}

/* For a kernel that takes the gradient and two operands. */
static tfc_tensor *binary_backward(context *cx, const node *of, op_id kernel, int first_input) {
  tfc_tensor *const *inputs = of->request.inputs;
  op_request request = {.op = kernel,
                        .inputs = {of->grad, inputs[first_input], inputs[1 - first_input]}};
  return launch_broadcast(cx, &request, TFC_FLOAT32);
}

/* Defines NAME_gradient by an expression in the op's operands `a` and `b`, its scalar `s`, its
 * result `y`, and the index of the `input` that is asked for. */
#define DERIVATIVE(name, expression)                                                               \
  static tfc_tensor *name##_gradient(context *cx, const node *of, int input) {                     \
    tfc_tensor *a = of->request.inputs[0], *b = of->request.inputs[1], *y = of->output;            \
    double s = of->request.scalars[0];                                                             \
    (void)a, (void)b, (void)y, (void)s, (void)input;                                               \
    return expression;                                                                             \
  }

DERIVATIVE(neg, op_unary(cx, OP_neg, of->grad))
DERIVATIVE(abs, op_binary(cx, OP_abs_backward, of->grad, a))
DERIVATIVE(exp, gradient_times(cx, of, y))
DERIVATIVE(log, gradient_over(cx, of, a))
DERIVATIVE(log1p, gradient_over(cx, of, op_with_scalar(cx, OP_add_scalar, a, 1)))
DERIVATIVE(sqrt, gradient_over(cx, of, op_with_scalar(cx, OP_mul_scalar, y, 2)))
DERIVATIVE(rsqrt, op_binary(cx, OP_mul, op_with_scalar(cx, OP_mul_scalar, of->grad, -0.5),
                            op_with_scalar(cx, OP_pow_scalar, y, 3)))
DERIVATIVE(reciprocal, op_unary(cx, OP_neg, gradient_times(cx, of, op_binary(cx, OP_mul, y, y))))
DERIVATIVE(tanh, op_binary(cx, OP_tanh_backward, of->grad, y))
DERIVATIVE(sigmoid, op_binary(cx, OP_sigmoid_backward, of->grad, y))
DERIVATIVE(relu, op_binary(cx, OP_relu_backward, of->grad, y))
DERIVATIVE(gelu, op_binary(cx, OP_gelu_backward, of->grad, a))
DERIVATIVE(sub, input == 0 ? of->grad : op_unary(cx, OP_neg, of->grad))
DERIVATIVE(mul, gradient_times(cx, of, input == 0 ? b : a))
DERIVATIVE(div, input == 0
                    ? gradient_over(cx, of, b)
                    : op_unary(cx, OP_neg, gradient_times(cx, of, op_binary(cx, OP_div, y, b))))
DERIVATIVE(pow, binary_backward(cx, of, input ? OP_pow_backward_exponent : OP_pow_backward_base, 0))
DERIVATIVE(maximum, binary_backward(cx, of, OP_maximum_backward, input))
DERIVATIVE(minimum, binary_backward(cx, of, OP_maximum_backward, 1 - input))
DERIVATIVE(mul_scalar, op_with_scalar(cx, OP_mul_scalar, of->grad, s))
DERIVATIVE(div_scalar, op_with_scalar(cx, OP_div_scalar, of->grad, s))
DERIVATIVE(pow_scalar, gradient_by_kernel(cx, of, input, OP_pow_scalar_backward, a, NULL))
DERIVATIVE(clamp, gradient_by_kernel(cx, of, input, OP_clamp_backward, a, NULL))

static gradient_fn *const gradients[OP_COUNT] = {
    [OP_neg] = neg_gradient,
    [OP_abs] = abs_gradient,
    [OP_exp] = exp_gradient,
    [OP_log] = log_gradient,
    [OP_log1p] = log1p_gradient,
    [OP_sqrt] = sqrt_gradient,
    [OP_rsqrt] = rsqrt_gradient,
    [OP_reciprocal] = reciprocal_gradient,
    [OP_tanh] = tanh_gradient,
    [OP_sigmoid] = sigmoid_gradient,
    [OP_relu] = relu_gradient,
    [OP_gelu] = gelu_gradient,
    [OP_add] = gradient_unchanged,
    [OP_sub] = sub_gradient,
    [OP_mul] = mul_gradient,
    [OP_div] = div_gradient,
    [OP_pow] = pow_gradient,
    [OP_maximum] = maximum_gradient,
    [OP_minimum] = minimum_gradient,
    [OP_add_scalar] = gradient_unchanged,
    [OP_sub_scalar] = gradient_unchanged,
    [OP_mul_scalar] = mul_scalar_gradient,
    [OP_div_scalar] = div_scalar_gradient,
    [OP_pow_scalar] = pow_scalar_gradient,
};

tfc_tensor *op_unary(context *cx, op_id op, tfc_tensor *x) {
  op_request request = {.op = op, .inputs = {x}, .gradient = gradients[op]};
  return need_float(cx, x) ? launch_broadcast(cx, &request, TFC_FLOAT32) : NULL;
}

tfc_tensor *op_binary(context *cx, op_id op, tfc_tensor *a, tfc_tensor *b) {
  op_request request = {.op = op, .inputs = {a, b}, .gradient = gradients[op]};
  return need_pair(cx, a, b, TFC_FLOAT32) ? launch_broadcast(cx, &request, TFC_FLOAT32) : NULL;
}

tfc_tensor *op_with_scalar(context *cx, op_id op, tfc_tensor *a, double b) {
  op_request request = {
      .op = op, .inputs = {a}, .scalars = {b}, .scalar_count = 1, .gradient = gradients[op]};
  return need_float(cx, a) ? launch_broadcast(cx, &request, TFC_FLOAT32) : NULL;
}

tfc_tensor *op_clamp(context *cx, tfc_tensor *x, double low, double high) {
  if (!need_float(cx, x))
    return NULL;
  if (!(low <= high))
    return fail(cx, TFC_ERROR_ARGUMENT, "%g to %g is not a range", low, high);
  op_request request = {.op = OP_clamp,
                        .inputs = {x},
                        .scalars = {low, high},
                        .scalar_count = 2,
                        .gradient = clamp_gradient};
  return launch_broadcast(cx, &request, TFC_FLOAT32);
}

tfc_tensor *op_compare(context *cx, op_id op, tfc_tensor *a, tfc_tensor *b) {
  if (!need_tensor(cx, a) || !need_tensor(cx, b))
    return NULL;
  if (a->dtype != b->dtype || (a->dtype != TFC_FLOAT32 && a->dtype != TFC_INT32))
    return fail_dtypes(cx, a, b, "two float32 or two int32 operands");
  return launch_broadcast(cx, &(op_request){.op = op, .inputs = {a, b}}, TFC_INT32);
}

static gradient_fn masked_fill_gradient, where_gradient;

static tfc_tensor *masked_fill(context *cx, tfc_tensor *x, tfc_tensor *mask, double value) {
  op_request request = {.op = OP_masked_fill,
                        .inputs = {x, mask},
                        .scalars = {value},
                        .scalar_count = 1,
                        .gradient = masked_fill_gradient};
  return need_pair(cx, x, mask, TFC_INT32) ? launch_broadcast(cx, &request, TFC_FLOAT32) : NULL;
}

static tfc_tensor *where(context *cx, tfc_tensor *mask, tfc_tensor *a, tfc_tensor *b) {
  if (!need_dtype(cx, mask, TFC_INT32) || !need_pair(cx, a, b, TFC_FLOAT32))
    return NULL;
  op_request request = {.op = OP_where, .inputs = {mask, a, b}, .gradient = where_gradient};
  return launch_broadcast(cx, &request, TFC_FLOAT32);
}

DERIVATIVE(masked_fill, masked_fill(cx, of->grad, b, 0))

static tfc_tensor *where_gradient(context *cx, const node *of, int input) {
  tfc_tensor *mask = of->request.inputs[0];
  return input == 1 ? where(cx, mask, of->grad, op_fill(cx, &TFC_SCALAR, 0, NULL))
                    : masked_fill(cx, of->grad, mask, 0);
}

#define UNARY(name)                                                                                \
  tfc_tensor *tfc_##name##_at(const tfc_site *site, tfc_tensor *x) {                               \
    RETURN_TENSOR(site, op_unary(cx, OP_##name, x));                                               \
  }
#define BINARY(name, function)                                                                     \
  tfc_tensor *tfc_##name##_at(const tfc_site *site, tfc_tensor *a, tfc_tensor *b) {                \
    RETURN_TENSOR(site, function(cx, OP_##name, a, b));                                            \
  }
#define WITH_SCALAR(name)                                                                          \
  tfc_tensor *tfc_##name##_at(const tfc_site *site, tfc_tensor *a, double b) {                     \
    RETURN_TENSOR(site, op_with_scalar(cx, OP_##name, a, b));                                      \
  }

UNARY(neg)
UNARY(abs)
UNARY(exp)
UNARY(log)
UNARY(log1p)
UNARY(sqrt)
UNARY(rsqrt)
UNARY(reciprocal)
UNARY(tanh)
UNARY(sigmoid)
UNARY(relu)
UNARY(gelu)
BINARY(add, op_binary)
BINARY(sub, op_binary)
BINARY(mul, op_binary)
BINARY(div, op_binary)
BINARY(pow, op_binary)
BINARY(maximum, op_binary)
BINARY(minimum, op_binary)
BINARY(equal, op_compare)
BINARY(less, op_compare)
BINARY(greater, op_compare)
WITH_SCALAR(add_scalar)
WITH_SCALAR(sub_scalar)
WITH_SCALAR(mul_scalar)
WITH_SCALAR(div_scalar)
WITH_SCALAR(pow_scalar)

tfc_tensor *tfc_clamp_at(const tfc_site *site, tfc_tensor *x, double low, double high) {
  RETURN_TENSOR(site, op_clamp(cx, x, low, high));
}

tfc_tensor *tfc_where_at(const tfc_site *site, tfc_tensor *mask, tfc_tensor *a, tfc_tensor *b) {
  RETURN_TENSOR(site, where(cx, mask, a, b));
}

tfc_tensor *tfc_masked_fill_at(const tfc_site *site, tfc_tensor *x, tfc_tensor *mask,
                               double value) {
  RETURN_TENSOR(site, masked_fill(cx, x, mask, value));
}
