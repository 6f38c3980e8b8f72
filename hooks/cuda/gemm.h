/* A matrix product as an op, for programs whose ops no other hook sees. */
#ifndef HOOKS_CUDA_GEMM_H
#define HOOKS_CUDA_GEMM_H

#include "hooks/cuda/routes.h"

#include <library_types.h>

struct matrix {
  const void *data;
  cudaDataType type;
  int64_t rows, columns, pitch, batch_stride;
  bool is_row_major;
};

enum { GEMM_A, GEMM_B, GEMM_ADDED, GEMM_RESULT, GEMM_MATRICES };

struct gemm {
  struct matrix matrices[GEMM_MATRICES]; /* the third has no data unless it is read */
  int64_t batch;
  void *stream;

  struct agent_op op;
  struct agent_view views[GEMM_MATRICES];
  int64_t shapes[GEMM_MATRICES][3], strides[GEMM_MATRICES][3];
};

/* False inside another product, and in a process whose ops have a hook of their own. */
bool gemm_is_wanted(const struct passage *passage);
void gemm_begin(struct gemm *gemm, const struct passage *passage);
/* Returns `status`, which is 0 for success. */
int gemm_end(struct gemm *gemm, int status);

/* Whether a scalar in host memory is zero. */
bool gemm_scalar_is_zero(const void *scalar, cudaDataType type);

#endif
