/* Parameters and their gradients. */
#include "runtime/ops/parameter.h"

#include "runtime/core/labels.h"

/* Keeps a zero norm from dividing by zero. */
#define NORM_EPSILON 1e-6

const char *lasting_name(context *cx, const char *parent, const char *name) {
  const char *path = intern_path(parent, name);
  return path ? path : fail(cx, TFC_ERROR_OUT_OF_MEMORY, "out of memory for the name %s", name);
}

bool begin_optimizing(context *cx, tfc_tensor *const *parameters, size_t count) {
  cx->phase = TFC_PHASE_OPTIMIZER;
  cx->builds_graph = false;
  if (!parameters && count > 0)
    return fail_on_null(cx, "the list of parameters");
  for (size_t i = 0; i < count; i++)
    if (!need_parameter(cx, parameters[i]))
      return false;
  if (count > 0)
    cx->device = parameters[0]->storage->device;
  return true;
}

static tfc_tensor *new_parameter(context *cx, const char *name, tfc_tensor *initial) {
  if (!need_float(cx, initial))
    return NULL;
  if (!name)
    return fail_on_null(cx, "the name");
  op_request request = {
      .op = OP_copy, .inputs = {initial}, .output_name = lasting_name(cx, NULL, name)};
  tfc_tensor *parameter = launch(cx, &request, TFC_FLOAT32, &initial->shape);
  if (parameter)
    parameter->is_parameter = parameter->needs_grad = true;
  return parameter;
}

static void assign(context *cx, tfc_tensor *parameter, tfc_tensor *value) {
  if (!begin_optimizing(cx, &parameter, 1) || !need_pair(cx, parameter, value, TFC_FLOAT32))
    return;
  if (!shape_expands_to(&value->shape, &parameter->shape)) {
    fail_shapes(cx, &parameter->shape, &value->shape, "do not broadcast to the first");
    return;
  }
  if (value->storage == parameter->storage)
    value = op_copy(cx, value);
  op_request request = {.op = OP_assign, .inputs = {parameter, value}};
  launch_update(cx, &request, &(state_output){parameter, 0}, 1);
}

static tfc_tensor *grad_of(context *cx, tfc_tensor *parameter) {
  if (!need_parameter(cx, parameter))
    return NULL;
  cx->device = parameter->storage->device;
  return parameter->grad ? op_detach(cx, parameter->grad) : op_fill(cx, &parameter->shape, 0, NULL);
}

static bool begin_clipping(context *cx, tfc_tensor *const *parameters, size_t count, double limit) {
  return begin_optimizing(cx, parameters, count) &&
         (limit > 0 || fail(cx, TFC_ERROR_ARGUMENT, "the limit must be positive, not %g", limit));
}

static void replace_grad(tfc_tensor *parameter, tfc_tensor *grad) {
  if (grad)
    tensor_set_grad(parameter, grad);
}

static tfc_tensor *clip_norm(context *cx, tfc_tensor *const *parameters, size_t count,
                             double limit) {
  if (!begin_clipping(cx, parameters, count, limit))
    return NULL;
  tfc_tensor *total = op_fill(cx, &TFC_SCALAR, 0, NULL);
  for (size_t i = 0; i < count; i++)
    if (parameters[i]->grad) {
      tfc_tensor *squares = op_reduce(cx, OP_sum_squares, parameters[i]->grad, TFC_ALL_AXES);
      total = op_binary(cx, OP_add, total, op_on_device(cx, squares, cx->device));
    }
  tfc_tensor *norm = op_unary(cx, OP_sqrt, total);
  tfc_tensor *scale =
      op_unary(cx, OP_reciprocal, op_with_scalar(cx, OP_add_scalar, norm, NORM_EPSILON));
  scale = op_clamp(cx, op_with_scalar(cx, OP_mul_scalar, scale, limit), 0, 1);
  for (size_t i = 0; i < count; i++)
    if (parameters[i]->grad) {
      scale = op_on_device(cx, scale, parameters[i]->storage->device);
      replace_grad(parameters[i], op_binary(cx, OP_mul, parameters[i]->grad, scale));
    }
  return norm;
}

tfc_tensor *tfc_parameter_at(const tfc_site *site, const char *name, tfc_tensor *initial) {
  RETURN_TENSOR(site, new_parameter(cx, name, initial));
}

tfc_status tfc_assign_at(const tfc_site *site, tfc_tensor *parameter, tfc_tensor *value) {
  context cx = CONTEXT(site);
  assign(&cx, parameter, value);
  return context_end(&cx);
}

tfc_tensor *tfc_grad_at(const tfc_site *site, tfc_tensor *parameter) {
  RETURN_TENSOR(site, grad_of(cx, parameter));
}

void tfc_clear_grad(tfc_tensor *parameter) {
  tensor_set_grad(parameter, NULL);
}

tfc_tensor *tfc_clip_grad_norm_at(const tfc_site *site, tfc_tensor *const *parameters, size_t count,
                                  double limit) {
  RETURN_TENSOR(site, clip_norm(cx, parameters, count, limit));
}

tfc_status tfc_clip_grad_value_at(const tfc_site *site, tfc_tensor *const *parameters, size_t count,
                                  double limit) {
  context cx = CONTEXT(site);
  if (begin_clipping(&cx, parameters, count, limit))
    for (size_t i = 0; i < count; i++)
      if (parameters[i]->grad)
        replace_grad(parameters[i], op_clamp(&cx, parameters[i]->grad, -limit, limit));
  return context_end(&cx);
}
