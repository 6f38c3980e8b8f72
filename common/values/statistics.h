/* What all the elements of a dense tensor come to. A complex element counts as two numbers. */
#ifndef COMMON_VALUES_STATISTICS_H
#define COMMON_VALUES_STATISTICS_H

#include "common/base/kinds.h"

struct statistics {
  struct census census;
  double min, max, mean, std; /* of the finite numbers; NaN if there are none */
};

/* Tells one tensor's values from another's without keeping them. */
struct fingerprint {
  uint64_t hash; /* of the bytes */
  /* The finite numbers' root mean square, and their sum under signs that look random, over the root
   * of their count. Two tensors' projections differ by about the root mean square of their
   * difference. */
  double rms, projection;
};

/* The size of one number: an element, or half of a complex one. */
size_t dtype_number_size(enum dtype dtype);
struct statistics statistics_of(enum dtype dtype, const void *data, uint64_t elements);
struct fingerprint fingerprint_of(enum dtype dtype, const void *data, uint64_t elements);

#endif
