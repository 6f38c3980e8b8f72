/* cuBLASLt's product, whose operands are described by objects of the library's own. */
#include "hooks/cuda/gemm.h"

#include <cublasLt.h>

typedef int attribute_reader(const void *object, int attribute, void *value, size_t size,
                             size_t *written);

#define READ(reader, object, attribute, value)                                                     \
  ((reader) && (reader)(object, attribute, &(value), sizeof(value), &(size_t){0}) == 0)

static bool read_matrix(const struct passage *passage, const void *data, const void *layout,
                        struct matrix *matrix, int64_t *batch) {
  attribute_reader *read = route_neighbour(passage->real, "cublasLtMatrixLayoutGetAttribute");
  int32_t order, count;
  *matrix = (struct matrix){.data = data};
  if (!layout || !READ(read, layout, CUBLASLT_MATRIX_LAYOUT_TYPE, matrix->type) ||
      !READ(read, layout, CUBLASLT_MATRIX_LAYOUT_ORDER, order) ||
      !READ(read, layout, CUBLASLT_MATRIX_LAYOUT_ROWS, matrix->rows) ||
      !READ(read, layout, CUBLASLT_MATRIX_LAYOUT_COLS, matrix->columns) ||
      !READ(read, layout, CUBLASLT_MATRIX_LAYOUT_LD, matrix->pitch) ||
      !READ(read, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, count) ||
      !READ(read, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix->batch_stride))
    return false;
  /* CUBLASLT_MATRIX_LAYOUT_BATCH_MODE, since 12.9: if it is set, `data` is a list of pointers. */
  enum { BATCH_MODE = 8 };
  uint32_t mode;
  if (READ(read, layout, BATCH_MODE, mode) && mode)
    return false;
  if (count == 1)
    matrix->batch_stride = 0;
  *batch = count;
  matrix->is_row_major = order == CUBLASLT_ORDER_ROW;
  return order == CUBLASLT_ORDER_ROW || order == CUBLASLT_ORDER_COL;
}

static bool adds_nothing(const struct passage *passage, const void *operation, const void *beta) {
  attribute_reader *read = route_neighbour(passage->real, "cublasLtMatmulDescGetAttribute");
  int32_t mode, type;
  if (!READ(read, operation, CUBLASLT_MATMUL_DESC_POINTER_MODE, mode) ||
      !READ(read, operation, CUBLASLT_MATMUL_DESC_SCALE_TYPE, type))
    return true;
  bool is_on_host = mode == CUBLASLT_POINTER_MODE_HOST ||
                    mode == CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST;
  return mode == CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO ||
         (is_on_host && gemm_scalar_is_zero(beta, type));
}

#define PARAMETERS                                                                                 \
  (void *handle, const void *operation, const void *alpha, const void *a, const void *of_a,        \
   const void *b, const void *of_b, const void *beta, const void *c, const void *of_c, void *d,    \
   const void *of_d, const void *algorithm, void *workspace, size_t workspace_bytes, void *stream)
#define ARGUMENTS                                                                                  \
  (handle, operation, alpha, a, of_a, b, of_b, beta, c, of_c, d, of_d, algorithm, workspace,       \
   workspace_bytes, stream)

static int multiply(const struct passage *passage, LIST_OF(PARAMETERS)) {
  if (!gemm_is_wanted(passage) || !operation)
    return REAL(passage, PARAMETERS) ARGUMENTS;
  struct gemm gemm = {.stream = stream};
  struct matrix *matrices = gemm.matrices;
  bool adds = c && !adds_nothing(passage, operation, beta);
  if (!read_matrix(passage, a, of_a, &matrices[GEMM_A], &gemm.batch) ||
      !read_matrix(passage, b, of_b, &matrices[GEMM_B], &gemm.batch) ||
      (adds && !read_matrix(passage, c, of_c, &matrices[GEMM_ADDED], &gemm.batch)) ||
      !read_matrix(passage, d, of_d, &matrices[GEMM_RESULT], &gemm.batch)) {
    agent_unwatched("cuBLASLt products in a tiled layout or a list of pointers",
                    "a bad value is found at the next product");
    return REAL(passage, PARAMETERS) ARGUMENTS;
  }
  gemm_begin(&gemm, passage);
  return gemm_end(&gemm, REAL(passage, PARAMETERS) ARGUMENTS);
}

ROUTE(multiply, "cublasLtMatmul", NULL, 0, STREAMLESS, CUBLAS_STATUS_NOT_INITIALIZED, multiply,
      PARAMETERS, ARGUMENTS)
