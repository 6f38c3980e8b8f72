/* The geometry of a view. Nothing here reads its data. */
#ifndef AGENT_TENSOR_VIEW_H
#define AGENT_TENSOR_VIEW_H

#include "agent/tensor/digest.h"

/* A view as nested loops: axis 0 is the innermost, and strides are in bytes. */
struct loop_nest {
  const char *row;
  int axes;
  int64_t length[MAX_RANK + 1], stride[MAX_RANK + 1], position[MAX_RANK + 1];
  uint64_t repeats; /* how often the view shows each element that the loops visit */
};

/* Both need a view that has elements. The first visits them in row-major order. The second visits
 * each number (half of a complex element) in the order of memory, and skips broadcast axes. */
void loops_in_order(struct loop_nest *loops, const struct agent_view *view);
void loops_in_memory(struct loop_nest *loops, const struct agent_view *view);

/* Moves `row` on to the next run along axis 0. Returns false after the last. */
static inline bool loops_next_row(struct loop_nest *loops) {
  for (int axis = 1; axis < loops->axes; axis++) {
    if (++loops->position[axis] < loops->length[axis]) {
      loops->row += loops->stride[axis];
      return true;
    }
    loops->row -= (loops->length[axis] - 1) * loops->stride[axis];
    loops->position[axis] = 0;
  }
  return false;
}

static inline uint64_t view_elements(const struct agent_view *view) {
  uint64_t count = 1;
  for (uint32_t axis = 0; axis < view->rank; axis++)
    count *= view->shape[axis];
  return count;
}

static inline bool view_is_row_major(const struct agent_view *view) {
  int64_t expected = 1;
  for (uint32_t axis = view->strides ? view->rank : 0; axis-- > 0; expected *= view->shape[axis])
    if (view->strides[axis] != expected && view->shape[axis] != 1)
      return false;
  return true;
}

/* Whether the functions of scan.h can answer for the view. */
static inline bool view_is_readable(const struct agent_view *view) {
  if (view->notes.digest)
    return view->notes.digest->is_examined;
  return view->device == DEVICE_CPU && view->rank <= MAX_RANK && view->data &&
         dtype_info(view->dtype)->size;
}

static inline bool same_storage(const struct agent_storage *a, const struct agent_storage *b) {
  return a->id == b->id && a->generation == b->generation;
}

/* Bytes of a storage, from `start` up to `end`. */
struct span {
  uint64_t start, end;
  bool dense; /* the view reaches all of them */
};
struct span view_span(const struct agent_view *view);

static inline uint64_t view_bytes(const struct agent_view *view) {
  return view_elements(view) * dtype_info(view->dtype)->size;
}

/* Whether `input` may have had a part in `output`. */
static inline bool may_explain(const struct agent_op *op, const struct agent_view *input,
                               const struct agent_view *output) {
  return !(op->type.traits & AGENT_OP_IGNORES_VALUES) &&
         (!input->group || !output->group || input->group == output->group);
}

/* Whether the input is what the output held before the op. */
static inline bool is_old_value(const struct agent_view *input, const struct agent_view *output) {
  bool in_place = same_storage(&input->storage, &output->storage) && input->data == output->data;
  return input->flags & AGENT_VIEW_MUTABLE &&
         (in_place || (input->handle && input->handle == output->handle));
}

/* A smaller table is scanned whole, however little of it an op touches. */
#define LEAST_TABLE_BYTES (256 << 10)

/* Whether the op picks a small part of a large input, as a gather does. Looking at all of that
 * input would cost more than the op. */
bool reads_few_of(const struct agent_op *op, const struct agent_view *input);

bool was_overwritten(const struct agent_op *op, const struct agent_view *input);

/* Whether the view reaches every byte of its storage. */
static inline bool view_is_whole(const struct agent_view *view) {
  uint64_t bytes = view_bytes(view);
  if (bytes < view->storage.bytes || view_is_row_major(view))
    return bytes >= view->storage.bytes;
  struct span span = view_span(view);
  return span.dense && span.end - span.start >= view->storage.bytes;
}

/* Between an index and its position in row-major order. */
void view_index_at(const struct agent_view *view, uint64_t position, int64_t index[MAX_RANK]);
uint64_t view_position_of(const struct agent_view *view, const int64_t *index);

/* In bytes from `data`. */
int64_t view_element_offset(const struct agent_view *view, const int64_t *index);

/* Maps an index of `output` to `input` by broadcasting. Returns false if the shapes do not fit. */
bool view_broadcast_index(const struct agent_view *output, const int64_t *index,
                          const struct agent_view *input, int64_t input_index[MAX_RANK]);

#endif
