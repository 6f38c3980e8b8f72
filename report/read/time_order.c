#include "report/read/time_order.h"

#include "common/values/npy.h"
#include "report/base/progress.h"

#include <stdlib.h>
#include <string.h>

/* This bounds memory. With more threads at once, some events come a little out of order. */
#define MAX_OPEN_CHUNKS 512

struct open_chunk {
  LIST(struct timed_event) events;
  size_t next, untimed; /* the latter is the first that has no time yet */
  const struct event_visitor *also;
};

static struct timed_event *add(struct open_chunk *chunk, struct timed_event event) {
  struct timed_event *added = chunk->events.count < chunk->events.capacity
                                  ? &chunk->events.items[chunk->events.count++]
                                  : LIST_ADD(chunk->events);
  *added = event;
  return added;
}

static void set_time(struct open_chunk *chunk, uint64_t time_ns) {
  for (; chunk->untimed < chunk->events.count; chunk->untimed++)
    chunk->events.items[chunk->untimed].time_ns = time_ns;
}

static void add_op(const struct traced_op *op, void *context) {
  struct open_chunk *chunk = context;
  struct timed_event *added = add(chunk, (struct timed_event){.start_ns = op->start_ns,
                                                              .id = op->id,
                                                              .step = op->step,
                                                              .thread = op->thread,
                                                              .name = op->name,
                                                              .forward_name = op->forward_name,
                                                              .site = op->site,
                                                              .scope = op->scope,
                                                              .phase = op->phase});
  for (const struct traced_tensor *input = op->tensors; input < op_outputs(op); input++) {
    uint64_t elements = shape_elements(input->shape, input->rank);
    added->reads_an_array |= dtype_info(input->dtype)->parts && elements > 1;
    if (input == op->tensors) {
      added->producer = input->producer;
      added->bytes = elements * dtype_info(input->dtype)->size;
    }
  }
  for (uint32_t i = 0; i < op->output_count; i++) {
    added->writes |= !op_outputs(op)[i].is_alias;
    added->classes |= op_outputs(op)[i].classes;
  }
  set_time(chunk, op->start_ns + op->duration_ns);
  if (chunk->also->op)
    chunk->also->op(op, chunk->also->context);
}

static void add_scope(const struct traced_scope *scope, void *context) {
  add(context, (struct timed_event){.kind = scope->begins ? TIMED_SCOPE_BEGIN : TIMED_SCOPE_END,
                                    .thread = scope->thread,
                                    .name = scope->name});
  set_time(context, scope->time_ns);
}

static void add_memory(const struct traced_memory *memory, void *context) {
  add(context, (struct timed_event){.kind = memory->is_freed ? TIMED_FREE : TIMED_ALLOCATE,
                                    .thread = memory->thread,
                                    .bytes = memory->bytes,
                                    .producer = memory->producer,
                                    .device = memory->device_index << 2 | memory->device});
}

static void pass_verdict(const struct traced_verdict *verdict, void *context) {
  const struct event_visitor *also = ((struct open_chunk *)context)->also;
  if (also->verdict)
    also->verdict(verdict, also->context);
}

static void pass_device_work(const struct traced_device_work *work, void *context) {
  const struct event_visitor *also = ((struct open_chunk *)context)->also;
  if (also->device_work)
    also->device_work(work, also->context);
}

static void load(struct open_chunk *open, const struct indexed_chunk *chunk) {
  open->events.count = open->next = open->untimed = 0;
  op_index_visit_chunk(chunk,
                       (struct event_visitor){add_op, pass_verdict, open, .memory = add_memory,
                                              .device_work = pass_device_work, .scope = add_scope});
  set_time(open, chunk->times.last);
}

static int compare_chunks(const void *left, const void *right) {
  const struct indexed_chunk *a = left, *b = right;
  return a->times.first != b->times.first ? COMPARE(a->times.first, b->times.first)
                                          : COMPARE(a->sequence, b->sequence);
}

static uint64_t next_time(const struct open_chunk *open) {
  return open->events.items[open->next].time_ns;
}

/* Brings the chunk with the earliest event to the front, and returns the time of the runner-up. */
static uint64_t choose(struct open_chunk *open, size_t count) {
  uint64_t second = UINT64_MAX;
  for (size_t i = 1; i < count; i++) {
    if (next_time(&open[i]) < next_time(open)) {
      struct open_chunk earlier = open[i];
      open[i] = *open;
      *open = earlier;
    }
    second = next_time(&open[i]) < second ? next_time(&open[i]) : second;
  }
  return second;
}

void visit_in_time_order(const struct op_index *index,
                         void (*visit)(const struct timed_event *, void *), void *context,
                         struct event_visitor also) {
  size_t total = index->chunks.count, taken = 0, count = 0;
  if (!total)
    return;
  struct indexed_chunk *chunks = duplicate(index->chunks.items, total * sizeof *chunks);
  struct open_chunk *open = allocate(MAX_OPEN_CHUNKS * sizeof *open);
  qsort(chunks, total, sizeof *chunks, compare_chunks);
  while (count || taken < total) {
    uint64_t until = choose(open, count);
    bool may_open = taken < total && count < MAX_OPEN_CHUNKS;
    if (may_open && (!count || chunks[taken].times.first < next_time(open))) {
      open[count].also = &also;
      load(&open[count], &chunks[taken++]);
      count += open[count].events.count > 0;
      progress_show("reading the trace", taken, total);
      continue;
    }
    until = may_open && chunks[taken].times.first < until ? chunks[taken].times.first : until;
    do
      visit(&open->events.items[open->next++], context);
    while (open->next < open->events.count && next_time(open) <= until);
    if (open->next == open->events.count) {
      struct open_chunk spent = *open;
      *open = open[--count];
      open[count] = spent;
    }
  }
  progress_end();
  for (size_t i = 0; i < MAX_OPEN_CHUNKS; i++)
    free(open[i].events.items);
  free(open);
  free(chunks);
}
