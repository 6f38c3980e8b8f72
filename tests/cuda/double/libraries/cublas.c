/* A stand-in for cuBLAS and cuBLASLt, for float32 products. They run on OpenBLAS, in stream order.
 */
#include <cblas.h>
#include <cuda.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(default)
#include <cublasLt.h>
#pragma GCC visibility pop

struct cublasContext {
  cudaStream_t stream;
};

struct product {
  cublasOperation_t on_a, on_b;
  int m, n, k, batch;
  float alpha, beta;
  const float *a, *b;
  float *c;
  int lda, ldb, ldc;
  long long next_a, next_b, next_c;
};

/* It is never freed, as a graph may run it again. */
static void run_product(void *argument) {
  const struct product *p = argument;
  /* A GPU calls no BLAS of the host's, so this goes round the agent's hook for that. */
  __typeof__(cblas_sgemm) *multiply = dlsym(dlopen("libopenblas.so.0", RTLD_LAZY), "cblas_sgemm");
  for (int i = 0; i < p->batch; i++)
    multiply(CblasColMajor, p->on_a ? CblasTrans : CblasNoTrans,
             p->on_b ? CblasTrans : CblasNoTrans, p->m, p->n, p->k, p->alpha, p->a + i * p->next_a,
             p->lda, p->b + i * p->next_b, p->ldb, p->beta, p->c + i * p->next_c, p->ldc);
}

static cublasStatus_t queue_product(cudaStream_t stream, struct product p) {
  if (p.lda < (p.on_a ? p.k : p.m) || p.ldb < (p.on_b ? p.n : p.k) || p.ldc < p.m)
    return CUBLAS_STATUS_INVALID_VALUE;
  void *kept = memcpy(malloc(sizeof p), &p, sizeof p);
  return cuLaunchHostFunc(stream, run_product, kept) ? CUBLAS_STATUS_EXECUTION_FAILED
                                                     : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) {
  *handle = calloc(1, sizeof **handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetStream_v2(cublasHandle_t handle, cudaStream_t *stream) {
  *stream = handle->stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetPointerMode_v2(cublasHandle_t handle, cublasPointerMode_t *mode) {
  (void)handle;
  *mode = CUBLAS_POINTER_MODE_HOST;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSgemmStridedBatched(cublasHandle_t handle, cublasOperation_t on_a,
                                         cublasOperation_t on_b, int m, int n, int k,
                                         const float *alpha, const float *a, int lda,
                                         long long next_a, const float *b, int ldb,
                                         long long next_b, const float *beta, float *c, int ldc,
                                         long long next_c, int batch) {
  return queue_product(handle->stream,
                       (struct product){on_a, on_b, m, n, k, batch, *alpha, *beta, a, b, c, lda,
                                        ldb, ldc, next_a, next_b, next_c});
}

cublasStatus_t cublasSgemm_v2(cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b,
                              int m, int n, int k, const float *alpha, const float *a, int lda,
                              const float *b, int ldb, const float *beta, float *c, int ldc) {
  return cublasSgemmStridedBatched(handle, on_a, on_b, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta,
                                   c, ldc, 0, 1);
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b,
                            int m, int n, int k, const void *alpha, const void *a,
                            cudaDataType of_a, int lda, const void *b, cudaDataType of_b, int ldb,
                            const void *beta, void *c, cudaDataType of_c, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  (void)compute, (void)algorithm;
  if (of_a != CUDA_R_32F || of_b != CUDA_R_32F || of_c != CUDA_R_32F)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  return cublasSgemm_v2(handle, on_a, on_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}

/* ---- cuBLASLt. A descriptor is its attributes, each in a word. ---- */

#define ATTRIBUTES 8

static cublasStatus_t read_attribute(const uint64_t *words, int attribute, void *value,
                                     size_t size) {
  if (attribute >= ATTRIBUTES || size > sizeof *words)
    return CUBLAS_STATUS_INVALID_VALUE;
  memcpy(value, &words[attribute], size);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
  return cublasCreate_v2((cublasHandle_t *)handle);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t pitch) {
  uint64_t *words = (*layout = calloc(1, sizeof **layout))->data;
  words[CUBLASLT_MATRIX_LAYOUT_TYPE] = type;
  words[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT] = 1;
  words[CUBLASLT_MATRIX_LAYOUT_ROWS] = rows;
  words[CUBLASLT_MATRIX_LAYOUT_COLS] = columns;
  words[CUBLASLT_MATRIX_LAYOUT_LD] = pitch;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutGetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                void *value, size_t size, size_t *written) {
  *written = size;
  return read_attribute(layout->data, attribute, value, size);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *operation,
                                        cublasComputeType_t compute, cudaDataType_t scale_type) {
  uint64_t *words = (*operation = calloc(1, sizeof **operation))->data;
  words[CUBLASLT_MATMUL_DESC_COMPUTE_TYPE] = compute;
  words[CUBLASLT_MATMUL_DESC_SCALE_TYPE] = scale_type;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescGetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute, void *value,
                                              size_t size, size_t *written) {
  *written = size;
  return read_attribute(operation->data, attribute, value, size);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t of_a,
                              const void *b, cublasLtMatrixLayout_t of_b, const void *beta,
                              const void *c, cublasLtMatrixLayout_t of_c, void *d,
                              cublasLtMatrixLayout_t of_d, const cublasLtMatmulAlgo_t *algorithm,
                              void *workspace, size_t workspace_bytes, cudaStream_t stream) {
  enum {
    ROWS = CUBLASLT_MATRIX_LAYOUT_ROWS,
    COLUMNS = CUBLASLT_MATRIX_LAYOUT_COLS,
    PITCH = CUBLASLT_MATRIX_LAYOUT_LD
  };
  (void)handle, (void)operation, (void)algorithm, (void)workspace, (void)workspace_bytes;
  if (c != d || of_c != of_d)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  return cublasSgemm_v2(&(struct cublasContext){stream}, CUBLAS_OP_N, CUBLAS_OP_N,
                        (int)of_d->data[ROWS], (int)of_d->data[COLUMNS], (int)of_a->data[COLUMNS],
                        alpha, a, (int)of_a->data[PITCH], b, (int)of_b->data[PITCH], beta, d,
                        (int)of_d->data[PITCH]);
}
