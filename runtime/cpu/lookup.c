/* Kernels that address rows and columns by int32 indices. */
#include "runtime/cpu/kernels.h"

#include <string.h>

tfc_status cpu_one_hot(const tfc_call *call) {
  int64_t classes = call->outputs[0].shape[call->outputs[0].rank - 1];
  tfc_status status = check_indices(&call->inputs[0], classes, "classes");
  if (status != TFC_OK)
    return status;
  const int32_t *indices = call->inputs[0].data;
  float *output = zeroed_output(call);
  for (int64_t i = 0, count = count_of(&call->inputs[0]); i < count; i++)
    output[i * classes + indices[i]] = 1;
  return TFC_OK;
}

tfc_status cpu_embedding(const tfc_call *call) {
  axis_span rows = attributes_of(call)->span;
  tfc_status status = check_indices(&call->inputs[1], rows.outer, "rows of the table");
  if (status != TFC_OK)
    return status;
  const int32_t *indices = call->inputs[1].data;
  for (int64_t i = 0, count = count_of(&call->inputs[1]); i < count; i++)
    memcpy(row_of(&call->outputs[0], rows, i), row_of(&call->inputs[0], rows, indices[i]),
           rows.size * sizeof(float));
  return TFC_OK;
}

VECTORISED_KERNEL(embedding_backward) {
  axis_span rows = attributes_of(call)->span;
  const int32_t *indices = call->inputs[1].data;
  zeroed_output(call);
  for (int64_t i = 0, count = count_of(&call->inputs[1]); i < count; i++) {
    const float *grad = row_of(&call->inputs[0], rows, i);
    float *total = row_of(&call->outputs[0], rows, indices[i]);
    for (int64_t column = 0; column < rows.size; column++)
      total[column] += grad[column];
  }
  return TFC_OK;
}
