#include "agent/scan/view.h"

static void add_axis(struct walk *walk, int64_t length, int64_t stride) {
  if (length > 1) {
    walk->length[walk->axes] = length;
    walk->stride[walk->axes++] = stride;
  }
}

static void add_view_axes(struct walk *walk, const struct agent_view *view) {
  int64_t size = dtype_info(view->dtype)->size, dense_stride = size;
  for (uint32_t axis = view->rank; axis-- > 0; dense_stride *= view->shape[axis])
    add_axis(walk, view->shape[axis], view->strides ? view->strides[axis] * size : dense_stride);
}

static void merge_axes(struct walk *walk, int64_t unit) {
  int last = 0;
  if (!walk->axes) {
    walk->length[0] = 1;
    walk->stride[0] = unit;
  }
  for (int axis = 1; axis < walk->axes; axis++) {
    if (walk->stride[axis] == walk->length[last] * walk->stride[last]) {
      walk->length[last] *= walk->length[axis];
    } else {
      walk->length[++last] = walk->length[axis];
      walk->stride[last] = walk->stride[axis];
      walk->position[last] = 0;
    }
  }
  walk->axes = last + 1;
}

void walk_in_order(struct walk *walk, const struct agent_view *view) {
  walk->row = view->data;
  walk->axes = 0;
  walk->repeats = 1;
  add_view_axes(walk, view);
  merge_axes(walk, dtype_info(view->dtype)->size);
}

/* Returns how far the lowest address lies below the first element. */
static int64_t sort_axes(struct walk *walk) {
  int64_t below = 0;
  int sorted = 0;
  for (int axis = 0; axis < walk->axes; axis++) {
    int64_t length = walk->length[axis], stride = walk->stride[axis];
    if (!stride) {
      walk->repeats *= length;
      continue;
    }
    if (stride < 0) {
      stride = -stride;
      below += (length - 1) * stride;
    }
    int place = sorted++;
    for (; place && walk->stride[place - 1] > stride; place--) {
      walk->length[place] = walk->length[place - 1];
      walk->stride[place] = walk->stride[place - 1];
    }
    walk->length[place] = length;
    walk->stride[place] = stride;
  }
  walk->axes = sorted;
  return below;
}

static int64_t number_size(const struct agent_view *view) {
  const struct dtype_info *info = dtype_info(view->dtype);
  return info->parts == 2 ? info->size / 2 : info->size;
}

static int64_t lay_out_in_memory(struct walk *walk, const struct agent_view *view) {
  walk->axes = 0;
  walk->repeats = 1;
  add_axis(walk, dtype_info(view->dtype)->parts, number_size(view));
  add_view_axes(walk, view);
  int64_t below = sort_axes(walk);
  merge_axes(walk, number_size(view));
  return below;
}

void walk_in_memory(struct walk *walk, const struct agent_view *view) {
  walk->row = (const char *)view->data - lay_out_in_memory(walk, view);
}

struct span view_span(const struct agent_view *view) {
  if (!dtype_info(view->dtype)->size || view->rank > MAX_RANK)
    return (struct span){0, UINT64_MAX, false};
  if (!view_elements(view))
    return (struct span){view->offset, view->offset, true};
  struct walk walk;
  uint64_t start = view->offset - lay_out_in_memory(&walk, view), end = start + number_size(view);
  for (int axis = 0; axis < walk.axes; axis++)
    end += (walk.length[axis] - 1) * walk.stride[axis];
  return (struct span){start, end, walk.axes == 1 && walk.stride[0] == number_size(view)};
}

void view_index_at(const struct agent_view *view, uint64_t position, int64_t index[MAX_RANK]) {
  for (uint32_t axis = view->rank; axis-- > 0; position /= view->shape[axis])
    index[axis] = position % view->shape[axis];
}

uint64_t view_position_of(const struct agent_view *view, const int64_t *index) {
  uint64_t position = 0;
  for (uint32_t axis = 0; axis < view->rank; axis++)
    position = position * view->shape[axis] + index[axis];
  return position;
}

int64_t view_element_offset(const struct agent_view *view, const int64_t *index) {
  int64_t elements = 0, dense_stride = 1;
  for (uint32_t axis = view->rank; axis-- > 0; dense_stride *= view->shape[axis])
    elements += index[axis] * (view->strides ? view->strides[axis] : dense_stride);
  return elements * dtype_info(view->dtype)->size;
}

bool view_broadcast_index(const struct agent_view *output, const int64_t *index,
                          const struct agent_view *input, int64_t input_index[MAX_RANK]) {
  if (input->rank > output->rank)
    return false;
  for (uint32_t axis = 0, lead = output->rank - input->rank; axis < input->rank; axis++) {
    if (input->shape[axis] != 1 && input->shape[axis] != output->shape[lead + axis])
      return false;
    input_index[axis] = input->shape[axis] == 1 ? 0 : index[lead + axis];
  }
  return true;
}
