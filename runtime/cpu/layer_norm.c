/* The backward kernels compute each row's moments again, which costs less than storing them. */
#include "runtime/cpu/maths.h"

INLINED moments moments_of(const float *x, int64_t count, double epsilon) {
  double mean = sum_of(x, count) / (double)count, squares;
  SUM_OVER(squares, count, (x[i] - mean) * (x[i] - mean));
  return (moments){(float)mean, (float)(1 / sqrt(squares / (double)count + epsilon))};
}

VECTORISED_KERNEL(layer_norm) {
  axis_span rows = attributes_of(call)->span;
  const float *gain = call->inputs[1].data, *bias = call->inputs[2].data;
  for (int64_t row = 0; row < rows.outer; row++) {
    const float *x = row_of(&call->inputs[0], rows, row);
    float *y = row_of(&call->outputs[0], rows, row);
    moments of_x = moments_of(x, rows.size, call->scalars[0]);
    for (int64_t i = 0; i < rows.size; i++)
      y[i] = normalised(x[i], of_x) * gain[i] + bias[i];
  }
  return TFC_OK;
}

VECTORISED_KERNEL(layer_norm_backward_input) {
  axis_span rows = attributes_of(call)->span;
  const float *gain = call->inputs[2].data;
  for (int64_t row = 0; row < rows.outer; row++) {
    const float *grad = row_of(&call->inputs[0], rows, row),
                *x = row_of(&call->inputs[1], rows, row);
    float *x_grad = row_of(&call->outputs[0], rows, row);
    moments of_x = moments_of(x, rows.size, call->scalars[0]);
    double along_x;
    SUM_OVER(along_x, rows.size, grad[i] * gain[i] * normalised(x[i], of_x));
    float slope = (float)(along_x / (double)rows.size);
    float mean = (float)(dot_product(grad, gain, rows.size) / (double)rows.size);
    for (int64_t i = 0; i < rows.size; i++)
      x_grad[i] =
          (grad[i] * gain[i] - mean - slope * normalised(x[i], of_x)) * of_x.inverse_deviation;
  }
  return TFC_OK;
}

VECTORISED_KERNEL(layer_norm_backward_gain) {
  axis_span rows = attributes_of(call)->span;
  float *gain_grad = zeroed_output(call);
  for (int64_t row = 0; row < rows.outer; row++) {
    const float *grad = row_of(&call->inputs[0], rows, row),
                *x = row_of(&call->inputs[1], rows, row);
    moments of_x = moments_of(x, rows.size, call->scalars[0]);
    for (int64_t i = 0; i < rows.size; i++)
      gain_grad[i] += grad[i] * normalised(x[i], of_x);
  }
  return TFC_OK;
}
