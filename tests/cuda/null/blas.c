/* cuBLAS and cuBLASLt. Each product is one launch. */
#include "tests/cuda/null/null.h"

#include <stdlib.h>
#include <string.h>

struct handle {
  void *stream;
};

EXPORT int cublasCreate_v2(struct handle **handle) {
  return !(*handle = calloc(1, sizeof **handle));
}

EXPORT int cublasSetStream_v2(struct handle *handle, void *stream) {
  handle->stream = stream;
  return 0;
}

#define MULTIPLIES(name)                                                                           \
  EXPORT int name(const struct handle *handle) {                                                   \
    return null_launch(handle->stream);                                                            \
  }

MULTIPLIES(cublasGemmEx)
MULTIPLIES(cublasGemmStridedBatchedEx)
MULTIPLIES(cublasSgemm_v2)
MULTIPLIES(cublasSgemmStridedBatched)
MULTIPLIES(cublasSgemv_v2)
MULTIPLIES(cublasSdot_v2)
SUCCEEDS(cublasDestroy_v2)
SUCCEEDS(cublasSetMathMode)
SUCCEEDS(cublasGetMathMode)
SUCCEEDS(cublasSetWorkspace_v2)
SUCCEEDS(cublasSetPointerMode_v2)
SUCCEEDS(cublasGetPointerMode_v2)

MAKES_HANDLE(cublasLtMatmulDescCreate)
SUCCEEDS(cublasLtMatmulDescSetAttribute)
SUCCEEDS(cublasLtMatmulDescDestroy)
MAKES_HANDLE(cublasLtMatrixLayoutCreate)
SUCCEEDS(cublasLtMatrixLayoutSetAttribute)
SUCCEEDS(cublasLtMatrixLayoutDestroy)
MAKES_HANDLE(cublasLtMatmulPreferenceCreate)
SUCCEEDS(cublasLtMatmulPreferenceSetAttribute)
SUCCEEDS(cublasLtMatmulPreferenceDestroy)

#define UNUSED __attribute__((unused))
#define SEVEN(p)                                                                                   \
  UNUSED void *p##1, UNUSED void *p##2, UNUSED void *p##3, UNUSED void *p##4, UNUSED void *p##5,   \
      UNUSED void *p##6, UNUSED void *p##7

EXPORT int cublasLtMatmulAlgoGetHeuristic(SEVEN(operand), UNUSED int wanted, void *results,
                                          int *found) {
  enum { RESULT_BYTES = 96 };
  memset(results, 0, RESULT_BYTES);
  *found = 1;
  return 0;
}

EXPORT int cublasLtMatmul(SEVEN(first), SEVEN(second), UNUSED size_t workspace_bytes,
                          void *stream) {
  return null_launch(stream);
}
