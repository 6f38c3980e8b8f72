/* Tensors' values in the debugger: strided views, which NumPy's slices cut. */
#ifndef REPORT_DEBUG_ARRAYS_ARRAY_H
#define REPORT_DEBUG_ARRAYS_ARRAY_H

#include "common/base/syntax.h"
#include "common/values/npy.h"
#include "report/base/memory.h"

struct array {
  enum dtype dtype; /* never complex */
  uint32_t rank;
  int64_t shape[MAX_RANK], strides[MAX_RANK]; /* in bytes */
  const char *data;
};

/* Owns the memory of arrays. */
struct arena {
  LIST(void *) blocks;
  uint64_t bytes;
};

const void *arena_adopt(struct arena *arena, const void *block, uint64_t bytes);
void arena_free(struct arena *arena);

/* A complex tensor gains a last axis for its two parts. */
struct array array_of_dense(const struct dense *dense);
struct dense array_to_dense(struct arena *arena, const struct array *array);

static inline uint64_t array_size(const struct array *array) {
  return shape_elements(array->shape, array->rank);
}

const char *array_address(const struct array *array, const int64_t *index);
static inline double array_at(const struct array *array, const int64_t *index) {
  return dtype_read(array->dtype, array_address(array, index));
}

/* Moves on in row-major order. */
void array_advance(const struct array *array, int64_t *index);
#define ARRAY_EACH(index, array)                                                                   \
  for (int64_t index[MAX_RANK] = {0}, index##_left = (int64_t)array_size(array); index##_left > 0; \
       index##_left--, array_advance(array, index))

/* Applies `[1, 2:5, ..., ::-1]`, which is at the cursor, and moves past it. */
bool array_slice(struct array *array, const char **cursor, struct syntax_error *error);
/* Reads an integer, which may have a sign. */
bool take_integer(const char **cursor, int64_t *value);

#endif
