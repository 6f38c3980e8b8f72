/* Reductions over the middle of [outer, size, inner]. Sums are kept in double. */
#include "runtime/cpu/maths.h"

#define COLUMNS_AT_ONCE 512

INLINED void sum_columns(const float *x, float *sums, axis_span span, double divisor) {
  for (int64_t first = 0; first < span.inner; first += COLUMNS_AT_ONCE) {
    int64_t count = smaller(COLUMNS_AT_ONCE, span.inner - first);
    double totals[COLUMNS_AT_ONCE];
    memset(totals, 0, count * sizeof *totals);
    for (int64_t row = 0; row < span.size; row++)
      for (int64_t i = 0; i < count; i++)
        totals[i] += x[row * span.inner + first + i];
    for (int64_t i = 0; i < count; i++)
      sums[first + i] = (float)(totals[i] / divisor);
  }
}

VECTORISED static tfc_status divided_sum(const tfc_call *call, double divisor) {
  axis_span span = attributes_of(call)->span;
  const float *x = call->inputs[0].data;
  float *sums = call->outputs[0].data;
  for (int64_t outer = 0; outer < span.outer; outer++, x += span.size * span.inner)
    if (span.inner == 1)
      sums[outer] = (float)(sum_of(x, span.size) / divisor);
    else
      sum_columns(x, sums + outer * span.inner, span, divisor);
  return TFC_OK;
}

tfc_status cpu_sum(const tfc_call *call) {
  return divided_sum(call, 1);
}

tfc_status cpu_mean(const tfc_call *call) {
  return divided_sum(call, (double)attributes_of(call)->span.size);
}

VECTORISED static double sum_squares(const float *x, int64_t count) {
  return dot_product(x, x, count);
}

/* Over all axes only. */
tfc_status cpu_sum_squares(const tfc_call *call) {
  float *total = call->outputs[0].data;
  *total = (float)sum_squares(call->inputs[0].data, attributes_of(call)->span.size);
  return TFC_OK;
}

/* Where in `x` the greatest of the elements that reduce to `result` is. */
static int64_t offset_of_max(const float *x, axis_span span, int64_t result) {
  int64_t first = result / span.inner * span.size * span.inner + result % span.inner;
  int64_t best = first;
  for (int64_t row = 1; row < span.size && !isnan(x[best]); row++)
    if (!(x[first + row * span.inner] <= x[best]))
      best = first + row * span.inner;
  return best;
}

tfc_status cpu_max(const tfc_call *call) {
  axis_span span = attributes_of(call)->span;
  const float *x = call->inputs[0].data;
  float *maxima = call->outputs[0].data;
  for (int64_t i = 0; i < span.outer * span.inner; i++)
    maxima[i] = x[offset_of_max(x, span, i)];
  return TFC_OK;
}

tfc_status cpu_argmax(const tfc_call *call) {
  axis_span span = attributes_of(call)->span;
  int32_t *indices = call->outputs[0].data;
  for (int64_t i = 0; i < span.outer * span.inner; i++)
    indices[i] = (int32_t)(offset_of_max(call->inputs[0].data, span, i) / span.inner % span.size);
  return TFC_OK;
}

tfc_status cpu_max_backward(const tfc_call *call) {
  axis_span span = attributes_of(call)->span;
  const float *grad = call->inputs[0].data;
  float *x_grad = zeroed_output(call);
  for (int64_t i = 0; i < span.outer * span.inner; i++)
    x_grad[offset_of_max(call->inputs[1].data, span, i)] = grad[i];
  return TFC_OK;
}
