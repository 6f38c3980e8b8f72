/* Checks of values. */
#include "runtime/core/labels.h"
#include "runtime/toolkit/toolkit.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void report_failure(context *cx, const char *text, const tfc_tensor *culprit) {
  tfc_operand operand = culprit ? tensor_describe(culprit) : (tfc_operand){0};
  tfc_event event = {.kind = TFC_EVENT_CHECK_FAILED, .caller = cx->caller, .name = text};
  if (culprit && tensor_begin_reading(cx, culprit, &event.stream))
    event.operand = &operand;
  notify(event);
  fail(cx, TFC_ERROR_CHECK, "%s", text);
}

void fail_check(context *cx, const char *message, const tfc_tensor *culprit, const char *format,
                ...) {
  char text[900];
  int used = snprintf(text, sizeof text, "%.400s%s", message ? message : "", message ? ": " : "");
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text + used, sizeof text - used, format, arguments);
  va_end(arguments);
  print_line(cx->site, TFC_ERROR, text);
  report_failure(cx, text, culprit);
}

static shape_text index_text(const tfc_shape *shape, int64_t position) {
  tfc_shape index = *shape;
  for (int axis = shape->rank; axis-- > 0; position /= shape->dims[axis])
    index.dims[axis] = position % shape->dims[axis];
  return shape->rank ? shape_format(&index) : (shape_text){""};
}

static tfc_tensor *as_plain_float(context *cx, tfc_tensor *x) {
  cx->builds_graph = false;
  if (!need_tensor(cx, x))
    return NULL;
  cx->device = x->storage->device;
  return x->dtype == TFC_FLOAT32 ? x : op_cast(cx, x, TFC_FLOAT32);
}

static tfc_tensor *is_nan(context *cx, tfc_tensor *x) {
  tfc_tensor *zero = x ? op_cast(cx, op_fill(cx, &TFC_SCALAR, 0, NULL), TFC_INT32) : NULL;
  return op_compare(cx, OP_equal, op_compare(cx, OP_equal, x, x), zero);
}

static tfc_tensor *is_inf(context *cx, tfc_tensor *x) {
  tfc_tensor *largest = x ? op_fill(cx, &TFC_SCALAR, FLT_MAX, NULL) : NULL;
  return op_compare(cx, OP_greater, op_unary(cx, OP_abs, x), largest);
}

/* No value is both, so they agree only where it is neither. */
static tfc_tensor *is_finite(context *cx, tfc_tensor *x) {
  tfc_tensor *nans = is_nan(cx, x);
  return op_compare(cx, OP_equal, nans, is_inf(cx, x));
}

tfc_tensor *tfc_is_nan_at(const tfc_site *site, tfc_tensor *x) {
  RETURN_TENSOR(site, is_nan(cx, as_plain_float(cx, x)));
}

tfc_tensor *tfc_is_inf_at(const tfc_site *site, tfc_tensor *x) {
  RETURN_TENSOR(site, is_inf(cx, as_plain_float(cx, x)));
}

tfc_tensor *tfc_is_finite_at(const tfc_site *site, tfc_tensor *x) {
  RETURN_TENSOR(site, is_finite(cx, as_plain_float(cx, x)));
}

tfc_status tfc_assert_at(const tfc_site *site, bool condition, const char *source,
                         const char *message) {
  context cx = CONTEXT(site);
  if (!condition)
    fail_check(&cx, message, NULL, "%s is false", source ? source : "the condition");
  return context_end(&cx);
}

tfc_status tfc_assert_all_at(const tfc_site *site, tfc_tensor *mask, const char *message) {
  context cx = CONTEXT(site);
  double *values = need_dtype(&cx, mask, TFC_INT32) ? values_of(&cx, mask) : NULL;
  int64_t count = values ? shape_count(&mask->shape) : 0, wrong = 0, first = 0;
  for (int64_t i = count; i-- > 0;)
    if (values[i] == 0)
      wrong++, first = i;
  if (wrong)
    fail_check(&cx, message, NULL, "%s%s is false, as are %" PRId64 " of %" PRId64 " elements",
               mask->name ? mask->name : "the condition", index_text(&mask->shape, first).text,
               wrong, count);
  free(values);
  return context_end(&cx);
}

static void assert_equal(context *cx, tfc_tensor *a, tfc_tensor *b, const char *message) {
  tfc_shape shape;
  if (!need_tensor(cx, a) || !need_tensor(cx, b))
    return;
  if (!shape_broadcast(&a->shape, &b->shape, &shape)) {
    fail_check(cx, message, NULL, "shapes %s and %s do not broadcast", SHAPE_TEXT(a->shape),
               SHAPE_TEXT(b->shape));
    return;
  }
  cx->builds_graph = false;
  double *left = values_of(cx, op_expand(cx, a, &shape));
  double *right = values_of(cx, op_expand(cx, b, &shape));
  int64_t count = left && right ? shape_count(&shape) : 0, wrong = 0, first = 0;
  for (int64_t i = count; i-- > 0;)
    if (left[i] != right[i])
      wrong++, first = i;
  if (wrong)
    fail_check(cx, message, NULL,
               "%s%s is %.10g and %s is %.10g; %" PRId64 " of %" PRId64 " elements differ",
               a->name ? a->name : "a", index_text(&shape, first).text, left[first],
               b->name ? b->name : "b", right[first], wrong, count);
  free(left);
  free(right);
}

tfc_status tfc_assert_equal_at(const tfc_site *site, tfc_tensor *a, tfc_tensor *b,
                               const char *message) {
  context cx = CONTEXT(site);
  assert_equal(&cx, a, b, message);
  return context_end(&cx);
}

static bool assert_finite(context *cx, tfc_tensor *x, const char *message) {
  double *values = values_of(cx, x);
  int64_t count = values ? shape_count(&x->shape) : 0, nans = 0, infs = 0, first = 0;
  for (int64_t i = count; i-- > 0;)
    if (!isfinite(values[i])) {
      nans += isnan(values[i]) != 0;
      infs += isinf(values[i]) != 0;
      first = i;
    }
  if (nans || infs)
    fail_check(cx, message, x,
               "%s%s is %s; %" PRId64 " NaN and %" PRId64 " Inf in %" PRId64 " elements",
               name_or_default(x), index_text(&x->shape, first).text,
               isnan(values[first]) ? "NaN"
               : values[first] > 0  ? "Inf"
                                    : "-Inf",
               nans, infs, count);
  free(values);
  return cx->status == TFC_OK;
}

tfc_status tfc_assert_finite_at(const tfc_site *site, tfc_tensor *x, const char *message) {
  context cx = CONTEXT(site);
  assert_finite(&cx, x, message);
  return context_end(&cx);
}

tfc_tensor *tfc_check_numerics_at(const tfc_site *site, tfc_tensor *x, const char *message) {
  RETURN_TENSOR(site, assert_finite(cx, x, message) ? op_alias(cx, x) : NULL);
}
