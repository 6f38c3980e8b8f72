/* Finds any op of a process without holding them all: the index has one entry for each chunk. */
#ifndef REPORT_READ_OP_INDEX_H
#define REPORT_READ_OP_INDEX_H

#include "report/read/chunks.h"
#include "report/read/events.h"

/* Both ends count. It is empty if `first` is above `last`. */
struct range {
  uint64_t first, last;
};

#define RANGE_EMPTY ((struct range){UINT64_MAX, 0})
#define RANGE_ALL ((struct range){0, UINT64_MAX})

static inline void range_include(struct range *range, uint64_t value) {
  range->first = value < range->first ? value : range->first;
  range->last = value > range->last ? value : range->last;
}

static inline bool range_holds(struct range range, uint64_t value) {
  return value >= range.first && value <= range.last;
}

struct indexed_chunk {
  struct range ids, steps; /* `ids` covers the ops that its other events speak of, too */
  struct range times;      /* at which its ops ended, and its scopes began and ended */
  uint64_t sequence, op_count;
  uint32_t thread;
  const char *path;
  struct frame_place extent;
  const struct live_slot *slot; /* in place of a file */
};

struct indexed_file {
  char *path;
  uint64_t bytes_read;
};

/* Zero it to start. */
struct op_index {
  LIST(struct indexed_chunk) chunks;
  LIST(struct indexed_file) files;
  struct live_file live;
  struct range ids, steps, times;
  uint64_t op_count;
};

/* Reads what is new in a process's folder. */
void op_index_update(struct op_index *index, const char *folder);
void op_index_free(struct op_index *index);

void op_index_visit_chunk(const struct indexed_chunk *chunk, struct event_visitor visitor);
/* The ids of the ops of the first traced step at or after `*step`, which is set to that step. */
struct range op_index_find_step(const struct op_index *index, uint64_t *step);

/* Ops in the order of their ids, with all that later events say of their tensors. */
struct op_list {
  LIST(struct traced_op) ops;
  size_t tensor_count;
  bool is_cut; /* it would take too much memory */
};

void op_list_load(struct op_list *list, const struct op_index *index, struct range ids);
/* Adds a copy. */
void op_list_add(struct op_list *list, const struct traced_op *op);
struct traced_op *op_list_find(const struct op_list *list, uint64_t id);
void op_list_free(struct op_list *list);

/* Walks the ops in order from `next_id`. Zero the rest to start, and free `block` at the end. */
struct op_cursor {
  const struct op_index *index;
  uint64_t next_id;
  struct op_list block;
  size_t position;
};

/* NULL at the end. The op lasts until the cursor has moved on, by raising `position`. */
const struct traced_op *op_cursor_peek(struct op_cursor *cursor);

#endif
