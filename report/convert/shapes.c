#include "report/convert/shapes.h"

#define MISFIT "its inputs and settings do not fit each other"
#define BATCH_MOVES "the batch must stay the first axis, whole, and constants must not have one"

static bool has_batch(const struct dimensions *shape) {
  return shape->rank > 0 && shape->sizes[0] < 0;
}

int64_t count_elements(const struct dimensions *shape) {
  int64_t count = 1;
  for (int axis = has_batch(shape); axis < shape->rank; axis++)
    if (__builtin_mul_overflow(count, shape->sizes[axis], &count) || count > INT32_MAX)
      return -1;
  return count;
}

static int64_t size_from_end(const struct dimensions *shape, int place) {
  return place <= shape->rank ? shape->sizes[shape->rank - place] : 1;
}

const char *shape_broadcast_with(struct dimensions *shape, const struct dimensions *other) {
  struct dimensions both = {.rank = shape->rank > other->rank ? shape->rank : other->rank};
  for (int place = 1; place <= both.rank; place++) {
    int64_t a = size_from_end(shape, place), b = size_from_end(other, place);
    bool is_batch = a < 0 || b < 0;
    if ((a != b && a != 1 && b != 1) || (is_batch && place < both.rank))
      return is_batch ? BATCH_MOVES : MISFIT;
    both.sizes[both.rank - place] = a == 1 ? b : a;
  }
  *shape = both;
  return NULL;
}

const char *shape_multiply_by(struct dimensions *shape, const struct dimensions *other) {
  if (shape->rank < 2 || other->rank < 2)
    return MISFIT;
  if (size_from_end(other, 2) < 0 || (size_from_end(shape, 2) < 0 && other->rank > 2))
    return BATCH_MOVES;
  if (size_from_end(shape, 1) != size_from_end(other, 2))
    return MISFIT;
  struct dimensions columns = *other;
  columns.sizes[columns.rank - 2] = 1;
  shape->sizes[shape->rank - 1] = 1;
  return shape_broadcast_with(shape, &columns);
}

const char *shape_reshape(struct dimensions *shape, const struct stored_list *sizes) {
  if (sizes->count > MODEL_MAX_RANK)
    return "a tensor can have at most 5 axes";
  struct dimensions result = {.rank = sizes->count};
  for (int axis = 0; axis < result.rank; axis++) {
    result.sizes[axis] = sizes->items[axis];
    if (result.sizes[axis] < 1 && (axis > 0 || result.sizes[axis] != -1))
      return MISFIT;
  }
  if (has_batch(shape) != has_batch(&result))
    return BATCH_MOVES;
  if (count_elements(shape) != count_elements(&result))
    return MISFIT;
  *shape = result;
  return NULL;
}

const char *shape_permute(struct dimensions *shape, const struct stored_list *order) {
  struct dimensions before = *shape;
  bool is_taken[MODEL_MAX_RANK] = {false};
  if (order->count != shape->rank)
    return MISFIT;
  for (int axis = 0; axis < shape->rank; axis++) {
    int64_t from = order->items[axis];
    if (from < 0 || from >= shape->rank || is_taken[from])
      return MISFIT;
    is_taken[from] = true;
    shape->sizes[axis] = before.sizes[from];
  }
  return has_batch(&before) != has_batch(shape) ? BATCH_MOVES : NULL;
}

const char *shape_slice(struct dimensions *shape, const struct stored_list *range) {
  int64_t axis = range->items[0], start = range->items[1], step = range->items[2];
  int64_t count = range->items[3];
  if (range->count != 4 || axis < 0 || axis >= shape->rank)
    return MISFIT;
  int64_t size = shape->sizes[axis];
  if (size < 0)
    return BATCH_MOVES;
  if (start < 0 || start >= size || step < 1 || count < 1 || count - 1 > (size - 1 - start) / step)
    return MISFIT;
  shape->sizes[axis] = count;
  return NULL;
}
