/* Matrix products through OpenBLAS. */
#include "runtime/cpu/gemm.h"

#include "runtime/core/matrix.h"
#include "runtime/cpu/kernels.h"

#include <cblas.h>
#include <pthread.h>
#include <string.h>

/* At a fork OpenBLAS stops its workers, which hangs a product that another thread has under way. So
 * a fork first waits for those. Its handler was registered before ours, and so runs after it. */
static pthread_rwlock_t fork_gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static void close_gate(void) {
  pthread_rwlock_wrlock(&fork_gate);
}

static void open_gate(void) {
  pthread_rwlock_unlock(&fork_gate);
}

/* The child cannot unlock it: the owner and the waiters are the parent's threads. */
static void replace_gate(void) {
  fork_gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

__attribute__((constructor)) static void guard_blas_across_fork(void) {
  pthread_atfork(close_gate, open_gate, replace_gate);
}

void gemm(int64_t m, int64_t n, int64_t k, gemm_operand a, gemm_operand b, float *c,
          bool accumulate) {
  /* Faster than leaving it to OpenBLAS, with a beta of 0. */
  if (!accumulate)
    memset(c, 0, m * n * sizeof *c);
  pthread_rwlock_rdlock(&fork_gate);
  cblas_sgemm(CblasRowMajor, a.transposed ? CblasTrans : CblasNoTrans,
              b.transposed ? CblasTrans : CblasNoTrans, (int)m, (int)n, (int)k, 1, a.data,
              (int)a.pitch, b.data, (int)b.pitch, 1, c, (int)n);
  pthread_rwlock_unlock(&fork_gate);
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
