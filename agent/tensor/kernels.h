/* The inner loops of the scan, for each instruction set. */
#ifndef AGENT_TENSOR_KERNELS_H
#define AGENT_TENSOR_KERNELS_H

#include "common/base/kinds.h"

/* Counts, and the largest finite magnitude as bits. */
struct raw_census {
  uint64_t nan, pos_inf, neg_inf, zero, negative, finite_max;
};

/* Both work on `count` adjacent numbers, which need not be aligned. */
typedef uint64_t max_kernel(const char *numbers, size_t count);
typedef void census_kernel(const char *numbers, size_t count, uint64_t inf, struct raw_census *sum);

struct scan_kernels {
  const char *name;
  bool (*usable)(void);
  /* By the log2 of the size of a number. `max` gives the largest magnitude as bits; for 8-byte
   * numbers it looks at the high half only, and the low half of the result is 0. */
  max_kernel *max[4];
  census_kernel *census[4]; /* for types that have an Inf, whose bits are passed in */
};

/* Widest first. The last is plain C, and always usable. */
extern const struct scan_kernels scan_kernel_sets[];
extern const size_t scan_kernel_set_count;

#define F64_HIGH_MAGNITUDE 0x7fffffff00000000U

#endif
