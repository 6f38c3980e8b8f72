#include "runtime/core/shape.h"

#include <inttypes.h>
#include <stdio.h>

#define MAX_ELEMENTS (INT64_C(1) << 56)

static const struct {
  const char *name;
  size_t size;
} dtypes[] = {
    [TFC_FLOAT32] = {"float32", 4},
    [TFC_FLOAT16] = {"float16", 2},
    [TFC_BFLOAT16] = {"bfloat16", 2},
    [TFC_INT32] = {"int32", 4},
};

shape_text shape_format(const tfc_shape *shape) {
  shape_text result = {"["};
  size_t used = 1;
  for (int axis = 0; axis < shape->rank; axis++)
    used += snprintf(result.text + used, sizeof result.text - used, "%s%" PRId64, axis ? ", " : "",
                     shape->dims[axis]);
  result.text[used] = ']';
  return result;
}

bool shape_check_rank(context *cx, int rank) {
  if (rank >= 0 && rank <= TFC_MAX_RANK)
    return true;
  return fail(cx, TFC_ERROR_SHAPE, "rank %d is outside 0 to %d", rank, TFC_MAX_RANK);
}

bool shape_check(context *cx, const tfc_shape *shape) {
  if (!shape_check_rank(cx, shape->rank))
    return false;
  int64_t count = 1;
  for (int axis = 0; axis < shape->rank; axis++) {
    int64_t size = shape->dims[axis];
    if (size < 0)
      return fail(cx, TFC_ERROR_SHAPE, "shape %s has a negative dimension", SHAPE_TEXT(*shape));
    if (__builtin_mul_overflow(count, size ? size : 1, &count) || count > MAX_ELEMENTS)
      return fail(cx, TFC_ERROR_SHAPE, "shape %s has too many elements", SHAPE_TEXT(*shape));
  }
  return true;
}

bool shape_resolve_axis(context *cx, const tfc_shape *shape, int *axis) {
  if (*axis < -shape->rank || *axis >= shape->rank)
    return fail(cx, TFC_ERROR_SHAPE, "shape %s has no axis %d", SHAPE_TEXT(*shape), *axis);
  if (*axis < 0)
    *axis += shape->rank;
  return true;
}

bool shape_append(context *cx, tfc_shape *shape, int64_t size) {
  if (!shape_check_rank(cx, shape->rank + 1))
    return false;
  shape->dims[shape->rank++] = size;
  return true;
}

static int64_t product(const tfc_shape *shape, int first, int end) {
  int64_t count = 1;
  for (int axis = first; axis < end; axis++)
    count *= shape->dims[axis];
  return count;
}

int64_t shape_count(const tfc_shape *shape) {
  return product(shape, 0, shape->rank);
}

axis_span shape_span(const tfc_shape *shape, int first, int end) {
  return (axis_span){product(shape, 0, first), product(shape, first, end),
                     product(shape, end, shape->rank), first};
}

bool shape_equal(const tfc_shape *a, const tfc_shape *b) {
  if (a->rank != b->rank)
    return false;
  for (int axis = 0; axis < a->rank; axis++)
    if (a->dims[axis] != b->dims[axis])
      return false;
  return true;
}

bool shape_broadcast(const tfc_shape *a, const tfc_shape *b, tfc_shape *result) {
  const tfc_shape *shorter = a->rank < b->rank ? a : b;
  tfc_shape joint = a->rank < b->rank ? *b : *a;
  for (int axis = 0; axis < shorter->rank; axis++) {
    int64_t *size = &joint.dims[joint.rank - shorter->rank + axis];
    if (*size == 1)
      *size = shorter->dims[axis];
    else if (shorter->dims[axis] != 1 && shorter->dims[axis] != *size)
      return false;
  }
  *result = joint;
  return true;
}

bool shape_expands_to(const tfc_shape *from, const tfc_shape *to) {
  tfc_shape joint;
  return shape_broadcast(from, to, &joint) && shape_equal(&joint, to);
}

tfc_shape shape_without(const tfc_shape *shape, int axis) {
  tfc_shape result = {0};
  for (int kept = 0; kept < shape->rank; kept++)
    if (kept != axis)
      result.dims[result.rank++] = shape->dims[kept];
  return result;
}

bool dtype_check(context *cx, tfc_dtype dtype) {
  if ((size_t)dtype < sizeof dtypes / sizeof *dtypes)
    return true;
  return fail(cx, TFC_ERROR_DTYPE, "%d is not a tfc_dtype", (int)dtype);
}

const char *dtype_name(tfc_dtype dtype) {
  return dtypes[dtype].name;
}

size_t dtype_size(tfc_dtype dtype) {
  return dtypes[dtype].size;
}
