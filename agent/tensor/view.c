#include "agent/tensor/view.h"

static void add_axis(struct loop_nest *loops, int64_t length, int64_t stride) {
  if (length > 1) {
    loops->length[loops->axes] = length;
    loops->stride[loops->axes++] = stride;
  }
}

static void add_view_axes(struct loop_nest *loops, const struct agent_view *view) {
  int64_t size = dtype_info(view->dtype)->size, dense_stride = size;
  for (uint32_t axis = view->rank; axis-- > 0; dense_stride *= view->shape[axis])
    add_axis(loops, view->shape[axis], view->strides ? view->strides[axis] * size : dense_stride);
}

static void merge_axes(struct loop_nest *loops, int64_t unit) {
  int last = 0;
  if (!loops->axes) {
    loops->length[0] = 1;
    loops->stride[0] = unit;
  }
  for (int axis = 1; axis < loops->axes; axis++) {
    if (loops->stride[axis] == loops->length[last] * loops->stride[last]) {
      loops->length[last] *= loops->length[axis];
    } else {
      loops->length[++last] = loops->length[axis];
      loops->stride[last] = loops->stride[axis];
      loops->position[last] = 0;
    }
  }
  loops->axes = last + 1;
}

void loops_in_order(struct loop_nest *loops, const struct agent_view *view) {
  loops->row = view->data;
  loops->axes = 0;
  loops->repeats = 1;
  add_view_axes(loops, view);
  merge_axes(loops, dtype_info(view->dtype)->size);
}

/* Returns how far the lowest address lies below the first element. */
static int64_t sort_axes(struct loop_nest *loops) {
  int64_t below = 0;
  int sorted = 0;
  for (int axis = 0; axis < loops->axes; axis++) {
    int64_t length = loops->length[axis], stride = loops->stride[axis];
    if (!stride) {
      loops->repeats *= length;
      continue;
    }
    if (stride < 0) {
      stride = -stride;
      below += (length - 1) * stride;
    }
    int place = sorted++;
    for (; place && loops->stride[place - 1] > stride; place--) {
      loops->length[place] = loops->length[place - 1];
      loops->stride[place] = loops->stride[place - 1];
    }
    loops->length[place] = length;
    loops->stride[place] = stride;
  }
  loops->axes = sorted;
  return below;
}

static int64_t number_size(const struct agent_view *view) {
  const struct dtype_info *info = dtype_info(view->dtype);
  return info->parts == 2 ? info->size / 2 : info->size;
}

static int64_t lay_out_in_memory(struct loop_nest *loops, const struct agent_view *view) {
  loops->axes = 0;
  loops->repeats = 1;
  add_axis(loops, dtype_info(view->dtype)->parts, number_size(view));
  add_view_axes(loops, view);
  int64_t below = sort_axes(loops);
  merge_axes(loops, number_size(view));
  return below;
}

void loops_in_memory(struct loop_nest *loops, const struct agent_view *view) {
  loops->row = (const char *)view->data - lay_out_in_memory(loops, view);
}

struct span view_span(const struct agent_view *view) {
  if (!dtype_info(view->dtype)->size || view->rank > MAX_RANK)
    return (struct span){0, UINT64_MAX, false};
  if (!view_elements(view))
    return (struct span){view->offset, view->offset, true};
  struct loop_nest loops;
  uint64_t start = view->offset - lay_out_in_memory(&loops, view), end = start + number_size(view);
  for (int axis = 0; axis < loops.axes; axis++)
    end += (loops.length[axis] - 1) * loops.stride[axis];
  return (struct span){start, end, loops.axes == 1 && loops.stride[0] == number_size(view)};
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

bool was_overwritten(const struct agent_op *op, const struct agent_view *input) {
  for (const struct agent_view *output = op->outputs; output < op->outputs + op->output_count;
       output++) {
    if (output->flags & AGENT_VIEW_ALIAS || !same_storage(&output->storage, &input->storage))
      continue;
    struct span written = view_span(output), read = view_span(input);
    if (written.start < read.end && read.start < written.end)
      return true;
  }
  return false;
}

bool reads_few_of(const struct agent_op *op, const struct agent_view *input) {
  enum { LEAST_RATIO = 8 };
  if (!(op->type.traits & AGENT_OP_SELECTS) || op->output_count != 1 ||
      input->storage.bytes < LEAST_TABLE_BYTES)
    return false;
  return view_bytes(input) >= LEAST_TABLE_BYTES &&
         view_elements(input) / LEAST_RATIO > view_elements(op->outputs);
}
