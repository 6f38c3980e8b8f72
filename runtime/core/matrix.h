/* The last two axes of a tensor as matrices that BLAS can use in place. */
#ifndef RUNTIME_CORE_MATRIX_H
#define RUNTIME_CORE_MATRIX_H

#include "tfc_dispatch.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct matrix_form {
  bool usable;
  bool transposed; /* stored column by column */
  int pitch;       /* BLAS's leading dimension */
} matrix_form;

static inline matrix_form matrix_form_of(int rank, const int64_t *shape, const int64_t *strides) {
  for (int transposed = 0; transposed < 2; transposed++) {
    int major = rank - 2 + transposed, minor = rank - 1 - transposed;
    int64_t length = shape[minor] > 1 ? shape[minor] : 1;
    int64_t pitch = shape[major] > 1 ? strides[major] : length;
    if ((length == 1 || strides[minor] == 1) && pitch >= length && pitch <= INT_MAX)
      return (matrix_form){true, transposed, (int)pitch};
  }
  return (matrix_form){0};
}

/* Where `x` has the matrix that goes into matrix number `index` of `output`. */
static inline int64_t offset_of_matrix(const tfc_operand *x, const tfc_operand *output,
                                       int64_t index) {
  int64_t offset = 0;
  for (int back = 3; back <= x->rank; back++) {
    int64_t size = output->shape[output->rank - back];
    if (x->shape[x->rank - back] != 1)
      offset += index % size * x->strides[x->rank - back];
    index /= size;
  }
  return offset;
}

#endif
