#ifndef RUNTIME_CPU_GEMM_H
#define RUNTIME_CPU_GEMM_H

#include <stdbool.h>
#include <stdint.h>

/* A row-major matrix, or its transpose. */
typedef struct gemm_operand {
  const float *data;
  int64_t pitch;
  bool transposed;
} gemm_operand;

/* Sets the packed matrix c [m, n] to a [m, k] times b [k, n], or adds that to it. */
void gemm(int64_t m, int64_t n, int64_t k, gemm_operand a, gemm_operand b, float *c,
          bool accumulate);

#endif
