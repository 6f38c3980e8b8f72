/* cuBLAS's products. */
#include "hooks/cuda/gemm.h"

#include <cublas_api.h>

struct operand {
  const void *data;
  cudaDataType type;
  int64_t pitch, batch_stride;
};

struct product {
  cublasHandle_t handle;
  cublasOperation_t on_a, on_b;
  int64_t m, n, k, batch;
  struct operand a, b, c;
  const void *beta;
  cudaDataType scalar_type;
};

static struct matrix matrix_of(struct operand x, cublasOperation_t on_x, int64_t rows,
                               int64_t columns) {
  return (struct matrix){
      x.data, x.type, rows, columns, x.pitch, x.batch_stride, .is_row_major = on_x != CUBLAS_OP_N};
}

/* The sizes are not checked yet, and the agent may read C before cuBLAS has done that. */
static bool begin(struct gemm *gemm, const struct passage *passage, struct product p) {
  if (!gemm_is_wanted(passage) || !p.handle || p.m <= 0 || p.n <= 0 || p.k < 0 || p.batch <= 0 ||
      p.c.pitch < p.m)
    return false;
  __typeof__(cublasGetStream_v2) *get_stream = route_neighbour(passage->real, "cublasGetStream_v2");
  __typeof__(cublasGetPointerMode_v2) *get_mode =
      route_neighbour(passage->real, "cublasGetPointerMode_v2");
  cublasPointerMode_t mode;
  if (!get_stream || !get_mode || get_stream(p.handle, (cudaStream_t *)&gemm->stream) ||
      get_mode(p.handle, &mode)) {
    agent_blind("cuBLAS products whose stream cannot be found", "use NVIDIA's cuBLAS 11 or later");
    return false;
  }
  gemm->batch = p.batch;
  gemm->matrices[GEMM_A] = matrix_of(p.a, p.on_a, p.m, p.k);
  gemm->matrices[GEMM_B] = matrix_of(p.b, p.on_b, p.k, p.n);
  gemm->matrices[GEMM_ADDED] = gemm->matrices[GEMM_RESULT] = matrix_of(p.c, CUBLAS_OP_N, p.m, p.n);
  if (mode == CUBLAS_POINTER_MODE_HOST && gemm_scalar_is_zero(p.beta, p.scalar_type))
    gemm->matrices[GEMM_ADDED].data = NULL;
  gemm_begin(gemm, passage);
  return true;
}

static cudaDataType scalar_type(cublasComputeType_t compute, cudaDataType result) {
  if (compute == CUBLAS_COMPUTE_16F || compute == CUBLAS_COMPUTE_16F_PEDANTIC)
    return CUDA_R_16F;
  return result == CUDA_R_64F || result == CUDA_C_32F || result == CUDA_C_64F ? result : CUDA_R_32F;
}

/* The rest of the arguments complete a struct product. */
#define PRODUCT(id, symbol, parameters, arguments, ...)                                            \
  static int id(const struct passage *passage, UNPACK parameters) {                                \
    struct gemm gemm;                                                                              \
    struct product product = {handle, on_a, on_b, m, n, k, __VA_ARGS__};                           \
    bool is_watched = begin(&gemm, passage, product);                                              \
    int status = REAL(passage, parameters) arguments;                                              \
    return is_watched ? gemm_end(&gemm, status) : status;                                          \
  }                                                                                                \
  ROUTE(id, symbol, NULL, 0, STREAMLESS, CUBLAS_STATUS_NOT_INITIALIZED, id, parameters, arguments)

#define LEADING(size)                                                                              \
  cublasHandle_t handle, cublasOperation_t on_a, cublasOperation_t on_b, size m, size n, size k,   \
      const void *alpha
#define LEADING_ARGUMENTS handle, on_a, on_b, m, n, k, alpha

#define TYPED_PRODUCTS(id, plain, batched, size, type)                                             \
  PRODUCT(id, plain,                                                                               \
          (LEADING(size), const void *a, size lda, const void *b, size ldb, const void *beta,      \
           void *c, size ldc),                                                                     \
          (LEADING_ARGUMENTS, a, lda, b, ldb, beta, c, ldc), 1, {a, type, lda, 0},                 \
          {b, type, ldb, 0}, {c, type, ldc, 0}, beta, type)                                        \
  PRODUCT(id##_batched, batched,                                                                   \
          (LEADING(size), const void *a, size lda, long long next_a, const void *b, size ldb,      \
           long long next_b, const void *beta, void *c, size ldc, long long next_c, size batch),   \
          (LEADING_ARGUMENTS, a, lda, next_a, b, ldb, next_b, beta, c, ldc, next_c, batch), batch, \
          {a, type, lda, next_a}, {b, type, ldb, next_b}, {c, type, ldc, next_c}, beta, type)

#define MIXED_PRODUCTS(id, width, size)                                                            \
  PRODUCT(id, "cublasGemmEx" width,                                                                \
          (LEADING(size), const void *a, cudaDataType of_a, size lda, const void *b,               \
           cudaDataType of_b, size ldb, const void *beta, void *c, cudaDataType of_c, size ldc,    \
           cublasComputeType_t compute, int algorithm),                                            \
          (LEADING_ARGUMENTS, a, of_a, lda, b, of_b, ldb, beta, c, of_c, ldc, compute, algorithm), \
          1, {a, of_a, lda, 0}, {b, of_b, ldb, 0}, {c, of_c, ldc, 0}, beta,                        \
          scalar_type(compute, of_c))                                                              \
  PRODUCT(id##_single, "cublasSgemmEx" width,                                                      \
          (LEADING(size), const void *a, cudaDataType of_a, size lda, const void *b,               \
           cudaDataType of_b, size ldb, const void *beta, void *c, cudaDataType of_c, size ldc),   \
          (LEADING_ARGUMENTS, a, of_a, lda, b, of_b, ldb, beta, c, of_c, ldc), 1,                  \
          {a, of_a, lda, 0}, {b, of_b, ldb, 0}, {c, of_c, ldc, 0}, beta, CUDA_R_32F)               \
  PRODUCT(id##_batched, "cublasGemmStridedBatchedEx" width,                                        \
          (LEADING(size), const void *a, cudaDataType of_a, size lda, long long next_a,            \
           const void *b, cudaDataType of_b, size ldb, long long next_b, const void *beta,         \
           void *c, cudaDataType of_c, size ldc, long long next_c, size batch,                     \
           cublasComputeType_t compute, int algorithm),                                            \
          (LEADING_ARGUMENTS, a, of_a, lda, next_a, b, of_b, ldb, next_b, beta, c, of_c, ldc,      \
           next_c, batch, compute, algorithm),                                                     \
          batch, {a, of_a, lda, next_a}, {b, of_b, ldb, next_b}, {c, of_c, ldc, next_c}, beta,     \
          scalar_type(compute, of_c))

#define BOTH_WIDTHS(id, name, revision, type)                                                      \
  TYPED_PRODUCTS(id, name revision, name "StridedBatched", int, type)                              \
  TYPED_PRODUCTS(id##_wide, name revision "_64", name "StridedBatched_64", int64_t, type)

BOTH_WIDTHS(halves, "cublasHgemm", "", CUDA_R_16F)
BOTH_WIDTHS(singles, "cublasSgemm", "_v2", CUDA_R_32F)
BOTH_WIDTHS(doubles, "cublasDgemm", "_v2", CUDA_R_64F)
BOTH_WIDTHS(complex_singles, "cublasCgemm", "_v2", CUDA_C_32F)
BOTH_WIDTHS(complex_doubles, "cublasZgemm", "_v2", CUDA_C_64F)
MIXED_PRODUCTS(mixed, "", int)
MIXED_PRODUCTS(mixed_wide, "_64", int64_t)
