/* The CPU kernel of op NAME is cpu_NAME. */
#ifndef RUNTIME_CPU_KERNELS_H
#define RUNTIME_CPU_KERNELS_H

#include "runtime/core/backend.h"
#include "runtime/core/inlined.h"
#include "runtime/core/shape.h"

#define DECLARE_KERNEL(name, traits) kernel_fn cpu_##name;
OPS_WITH_KERNELS(DECLARE_KERNEL)

/* Compiles a function for AVX2 too, chosen at load time. Without FMA, both versions give the same
 * bits. ThreadSanitizer cannot run the chooser, which is called before it starts. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) &&                            \
    !defined(__SANITIZE_THREAD__)
#define VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

/* Begins the definition of cpu_NAME(call). The clones are static, or GCC would export them. */
#define VECTORISED_KERNEL(name)                                                                    \
  VECTORISED static tfc_status name##_clones(const tfc_call *call);                                \
  tfc_status cpu_##name(const tfc_call *call) {                                                    \
    return name##_clones(call);                                                                    \
  }                                                                                                \
  VECTORISED static tfc_status name##_clones(const tfc_call *call)

static inline float *row_of(const tfc_operand *operand, axis_span rows, int64_t row) {
  return (float *)operand->data + row * rows.size;
}

/* Zeroes output 0 and returns its data. */
void *zeroed_output(const tfc_call *call);

/* Fails unless every element of the int32 operand is at least 0 and below `limit`. */
tfc_status check_indices(const tfc_operand *indices, int64_t limit, const char *what);

#endif
