/* Matrix products through OpenBLAS. */
#include "runtime/cpu/gemm.h"

#include "runtime/core/matrix.h"
#include "runtime/cpu/blas_threads.h"
#include "runtime/cpu/kernels.h"

#include <cblas.h>
#include <string.h>

void gemm(int64_t m, int64_t n, int64_t k, gemm_operand a, gemm_operand b, float *c,
          bool accumulate) {
  /* Faster than leaving it to OpenBLAS, with a beta of 0. */
  if (!accumulate)
    memset(c, 0, m * n * sizeof *c);
  blas_threads_enter();
  cblas_sgemm(CblasRowMajor, a.transposed ? CblasTrans : CblasNoTrans,
              b.transposed ? CblasTrans : CblasNoTrans, (int)m, (int)n, (int)k, 1, a.data,
              (int)a.pitch, b.data, (int)b.pitch, 1, c, (int)n);
  blas_threads_leave();
}

static gemm_operand matrix_at(const tfc_operand *x, const tfc_operand *output, int64_t index) {
  const float *data = (const float *)x->data + offset_of_matrix(x, output, index);
  matrix_form form = matrix_form_of(x->rank, x->shape, x->strides);
  return (gemm_operand){data, form.pitch, form.transposed};
}

tfc_status cpu_matmul(const tfc_call *call) {
  const tfc_operand *a = &call->inputs[0], *b = &call->inputs[1], *output = &call->outputs[0];
  int64_t m = a->shape[a->rank - 2], k = a->shape[a->rank - 1], n = b->shape[b->rank - 1];
  if (k == 0) {
    zeroed_output(call);
    return TFC_OK;
  }
  for (int64_t index = 0, total = count_of(output); index * m * n < total; index++)
    gemm(m, n, k, matrix_at(a, output, index), matrix_at(b, output, index),
         (float *)output->data + index * m * n, false);
  return TFC_OK;
}
