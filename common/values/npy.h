/* Writes NumPy's .npy format. */
#ifndef COMMON_VALUES_NPY_H
#define COMMON_VALUES_NPY_H

#include "common/base/kinds.h"

/* A tensor's elements, in row-major order. */
struct dense {
  enum dtype dtype;
  uint32_t rank;
  int64_t shape[MAX_RANK];
  const void *data;
};

static inline uint64_t shape_elements(const int64_t *shape, uint32_t rank) {
  uint64_t count = 1;
  for (uint32_t axis = 0; axis < rank; axis++)
    if (__builtin_mul_overflow(count, (uint64_t)shape[axis], &count))
      return UINT64_MAX;
  return count;
}

static inline uint64_t dense_bytes(const struct dense *dense) {
  return shape_elements(dense->shape, dense->rank) * dtype_info(dense->dtype)->size;
}

#define NPY_MAGIC "\x93NUMPY"
#define NPY_PREAMBLE_BYTES 10 /* magic, version 1.0, and the length of the rest of the header */

struct npy_file {
  char header[640];
  size_t header_bytes, data_bytes;
  const void *data;
  void *widened; /* for the caller to free */
};

/* NumPy lacks bfloat16 and the 8-bit floats, so those become float32, which holds all their values
 * exactly. Returns false if there is no memory for that. */
bool npy_encode(struct npy_file *file, const struct dense *dense);

#endif
