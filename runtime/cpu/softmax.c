/* Softmax, log-softmax and cross entropy, over rows. */
#include "runtime/cpu/maths.h"

#define EXPONENTIALS_AT_ONCE 256

/* Skips NaN, which reaches every result through the sum of exponentials anyway. */
INLINED float row_max(const float *x, int64_t count) {
  float best = -INFINITY;
  for (int64_t i = 0; i < count; i++)
    best = x[i] > best ? x[i] : best;
  return best;
}

/* Stores exp(x - shift), and returns the sum. */
INLINED double exponentiate(const float *restrict x, float shift, float *restrict exponentials,
                            int64_t count) {
  for (int64_t i = 0; i < count; i++)
    exponentials[i] = inline_exp(x[i] - shift);
  return sum_of(exponentials, count);
}

INLINED void softmax_row(const float *x, float *probabilities, int64_t count) {
  float total = (float)exponentiate(x, row_max(x, count), probabilities, count);
  for (int64_t i = 0; i < count; i++)
    probabilities[i] /= total;
}

INLINED float log_sum_exp(const float *x, float shift, int64_t count) {
  float exponentials[EXPONENTIALS_AT_ONCE];
  double total = 0;
  for (int64_t done = 0; done < count; done += EXPONENTIALS_AT_ONCE)
    total +=
        exponentiate(x + done, shift, exponentials, smaller(EXPONENTIALS_AT_ONCE, count - done));
  return (float)log(total);
}

VECTORISED_KERNEL(softmax) {
  axis_span rows = attributes_of(call)->span;
  for (int64_t row = 0; row < rows.outer; row++)
    softmax_row(row_of(&call->inputs[0], rows, row), row_of(&call->outputs[0], rows, row),
                rows.size);
  return TFC_OK;
}

VECTORISED_KERNEL(log_softmax) {
  axis_span rows = attributes_of(call)->span;
  for (int64_t row = 0; row < rows.outer; row++) {
    const float *x = row_of(&call->inputs[0], rows, row);
    float *y = row_of(&call->outputs[0], rows, row);
    float shift = row_max(x, rows.size), log_total = log_sum_exp(x, shift, rows.size);
    for (int64_t i = 0; i < rows.size; i++)
      y[i] = x[i] - shift - log_total;
  }
  return TFC_OK;
}

INLINED tfc_status backward_rows(const tfc_call *call, bool logarithmic) {
  axis_span rows = attributes_of(call)->span;
  for (int64_t row = 0; row < rows.outer; row++) {
    const float *grad = row_of(&call->inputs[0], rows, row);
    const float *y = row_of(&call->inputs[1], rows, row);
    float *x_grad = row_of(&call->outputs[0], rows, row);
    float total = (float)(logarithmic ? sum_of(grad, rows.size) : dot_product(grad, y, rows.size));
    for (int64_t i = 0; i < rows.size; i++)
      x_grad[i] = logarithmic ? grad[i] - inline_exp(y[i]) * total : y[i] * (grad[i] - total);
  }
  return TFC_OK;
}

VECTORISED_KERNEL(softmax_backward) {
  return backward_rows(call, false);
}

VECTORISED_KERNEL(log_softmax_backward) {
  return backward_rows(call, true);
}

VECTORISED_KERNEL(cross_entropy) {
  axis_span rows = attributes_of(call)->span;
  tfc_status status = check_indices(&call->inputs[1], rows.size, "classes");
  if (status != TFC_OK)
    return status;
  const int32_t *labels = call->inputs[1].data;
  double total = 0;
  for (int64_t row = 0; row < rows.outer; row++) {
    const float *logits = row_of(&call->inputs[0], rows, row);
    float shift = row_max(logits, rows.size);
    total += (double)shift - logits[labels[row]] + log_sum_exp(logits, shift, rows.size);
  }
  *(float *)call->outputs[0].data = (float)(total / (double)rows.outer);
  return TFC_OK;
}

VECTORISED_KERNEL(cross_entropy_backward) {
  axis_span rows = attributes_of(call)->span;
  float scale = *(const float *)call->inputs[0].data / (float)rows.outer;
  const int32_t *labels = call->inputs[2].data;
  for (int64_t row = 0; row < rows.outer; row++) {
    float *grad = row_of(&call->outputs[0], rows, row);
    softmax_row(row_of(&call->inputs[1], rows, row), grad, rows.size);
    grad[labels[row]] -= 1;
    for (int64_t i = 0; i < rows.size; i++)
      grad[i] *= scale;
  }
  return TFC_OK;
}
