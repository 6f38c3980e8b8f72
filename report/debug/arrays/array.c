#include "report/debug/arrays/array.h"

#include "common/values/statistics.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

const void *arena_adopt(struct arena *arena, const void *block, uint64_t bytes) {
  arena->bytes += bytes;
  return *LIST_ADD(arena->blocks) = (void *)block;
}

void arena_free(struct arena *arena) {
  LIST_EACH (block, arena->blocks) {
    free(*block);
  }
  free((void *)arena->blocks.items);
  *arena = (struct arena){0};
}

struct array array_of_dense(const struct dense *dense) {
  const struct dtype_info *info = dtype_info(dense->dtype);
  struct array array = {dense->dtype, dense->rank, .data = dense->data};
  memcpy(array.shape, dense->shape, sizeof array.shape);
  if (info->parts == 2) {
    array.dtype = info->part_type;
    if (array.rank < MAX_RANK)
      array.shape[array.rank++] = 1;
    array.shape[array.rank - 1] *= 2;
  }
  uint64_t stride = dtype_number_size(dense->dtype);
  for (uint32_t axis = array.rank; axis-- > 0; stride *= array.shape[axis])
    array.strides[axis] = (int64_t)stride;
  return array;
}

const char *array_address(const struct array *array, const int64_t *index) {
  int64_t offset = 0;
  for (uint32_t axis = 0; axis < array->rank; axis++)
    offset += index[axis] * array->strides[axis];
  return array->data + offset;
}

void array_advance(const struct array *array, int64_t *index) {
  for (uint32_t axis = array->rank; axis-- > 0 && ++index[axis] == array->shape[axis];)
    index[axis] = 0;
}

struct dense array_to_dense(struct arena *arena, const struct array *array) {
  struct dense dense = {array->dtype, array->rank, .data = array->data};
  memcpy(dense.shape, array->shape, sizeof dense.shape);
  if (!memcmp(array_of_dense(&dense).strides, array->strides, array->rank * sizeof(int64_t)))
    return dense;
  char *to = allocate(dense_bytes(&dense));
  dense.data = arena_adopt(arena, to, dense_bytes(&dense));
  ARRAY_EACH (index, array) {
    to = mempcpy(to, array_address(array, index), dtype_info(array->dtype)->size);
  }
  return dense;
}

bool take_integer(const char **cursor, int64_t *value) {
  const int64_t most = (int64_t)1 << 60;
  const char *at = skip_blanks(*cursor);
  if (!isdigit((unsigned char)at[*at == '-' || *at == '+']))
    return false;
  char *end;
  *value = strtoll(at, &end, 10);
  *value = *value > most ? most : *value < -most ? -most : *value;
  *cursor = end;
  return true;
}

struct subscript {
  const char *at;
  enum { SUBSCRIPT_INDEX, SUBSCRIPT_RANGE, SUBSCRIPT_ELLIPSIS, SUBSCRIPT_NEW_AXIS } kind;
  bool has_start, has_stop;
  int64_t start, stop, step;
};

static bool parse_subscript(const char **cursor, struct subscript *part,
                            struct syntax_error *error) {
  *part = (struct subscript){skip_blanks(*cursor), SUBSCRIPT_RANGE, .step = 1};
  if (take_token(cursor, "...") || take_token(cursor, "None")) {
    part->kind = *part->at == '.' ? SUBSCRIPT_ELLIPSIS : SUBSCRIPT_NEW_AXIS;
    return true;
  }
  part->has_start = take_integer(cursor, &part->start);
  if (!take_token(cursor, ":")) {
    part->kind = SUBSCRIPT_INDEX;
    return part->has_start ||
           syntax_fail(error, part->at, "expected an index or a range, such as 3, 2:5 or :");
  }
  part->has_stop = take_integer(cursor, &part->stop);
  if (take_token(cursor, ":"))
    take_integer(cursor, &part->step);
  return part->step || syntax_fail(error, part->at, "a range's step cannot be 0");
}

static int64_t clamp_end(int64_t end, int64_t length, int64_t step) {
  int64_t least = step < 0 ? -1 : 0, most = length + least;
  end += end < 0 ? length : 0;
  return end < least ? least : end > most ? most : end;
}

static void add_axis(struct array *array, int64_t length, int64_t stride) {
  array->shape[array->rank] = length;
  array->strides[array->rank++] = stride;
}

static void cut_range(struct array *out, const struct subscript *part, int64_t length,
                      int64_t stride) {
  int64_t step = part->step, low = step < 0 ? -1 : 0, high = length + low;
  int64_t start = part->has_start ? clamp_end(part->start, length, step) : step < 0 ? high : low;
  int64_t stop = part->has_stop ? clamp_end(part->stop, length, step) : step < 0 ? low : high;
  int64_t distance = step < 0 ? start - stop : stop - start;
  int64_t count = distance > 0 ? (distance - 1) / llabs(step) + 1 : 0;
  out->data += count ? start * stride : 0;
  add_axis(out, count, count > 1 ? stride * step : stride);
}

static bool apply(struct array *array, const struct subscript *parts, size_t count,
                  uint32_t axes_named, struct syntax_error *error) {
  struct array out = {array->dtype, .data = array->data};
  uint32_t axis = 0, unnamed = array->rank - axes_named;
  for (const struct subscript *part = parts; part < parts + count; part++) {
    if (part->kind == SUBSCRIPT_ELLIPSIS) {
      for (; unnamed; unnamed--, axis++)
        add_axis(&out, array->shape[axis], array->strides[axis]);
    } else if (part->kind == SUBSCRIPT_NEW_AXIS) {
      if (out.rank + array->rank - axis == MAX_RANK)
        return syntax_fail(error, part->at, "an array may have %d axes at most", MAX_RANK);
      add_axis(&out, 1, 0);
    } else if (part->kind == SUBSCRIPT_RANGE) {
      cut_range(&out, part, array->shape[axis], array->strides[axis]);
      axis++;
    } else if (part->start < -array->shape[axis] || part->start >= array->shape[axis]) {
      return syntax_fail(error, part->at,
                         "index %" PRId64 " is outside axis %u, of length %" PRId64, part->start,
                         axis, array->shape[axis]);
    } else {
      out.data += (part->start + (part->start < 0 ? array->shape[axis] : 0)) * array->strides[axis];
      axis++;
    }
  }
  for (; axis < array->rank; axis++)
    add_axis(&out, array->shape[axis], array->strides[axis]);
  *array = out;
  return true;
}

bool array_slice(struct array *array, const char **cursor, struct syntax_error *error) {
  struct subscript parts[2 * MAX_RANK];
  const char *opening = skip_blanks(*cursor);
  size_t count = 0;
  uint32_t axes_named = 0;
  *cursor = opening + 1;
  do {
    if (count && *skip_blanks(*cursor) == ']')
      break;
    struct subscript *part = &parts[count++];
    if (!parse_subscript(cursor, part, error))
      return false;
    axes_named += part->kind <= SUBSCRIPT_RANGE;
    if (axes_named > array->rank || count == ARRAY_LENGTH(parts))
      return syntax_fail(error, part->at, "too many indices for a tensor of rank %u", array->rank);
  } while (take_token(cursor, ","));
  if (!take_token(cursor, "]"))
    return *skip_blanks(*cursor) ? syntax_fail(error, skip_blanks(*cursor), "expected ',' or ']'")
                                 : syntax_fail(error, opening, "this '[' is never closed");
  return apply(array, parts, count, axes_named, error);
}
