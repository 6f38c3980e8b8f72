/* A matrix product for operands that fit in the cache. OpenBLAS would spend as long on packing them
 * as on the arithmetic, and cannot be called from its own threads. */
#ifndef RUNTIME_CPU_THIN_PRODUCT_H
#define RUNTIME_CPU_THIN_PRODUCT_H

#include "runtime/cpu/gemm.h"

/* Whether this processor has a kernel for a result with `n` columns. */
bool thin_product_serves(int64_t n);
/* As gemm, on the calling thread. `b` is not transposed. */
void thin_product(int64_t m, int64_t n, int64_t k, gemm_operand a, gemm_operand b, float *c,
                  bool accumulate);

#endif
