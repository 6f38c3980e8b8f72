#include "report/read/last_ops.h"

#include <stdlib.h>

struct counting {
  struct last_ops *last;
  uint64_t newest_in_chunk;
};

static void count_op(const struct traced_op *op, void *context) {
  struct counting *counting = context;
  struct last_ops *last = counting->last;
  last->count++;
  last->newest_id = op->id > last->newest_id ? op->id : last->newest_id;
  last->newest_step = op->step > last->newest_step ? op->step : last->newest_step;
  counting->newest_in_chunk =
      op->id > counting->newest_in_chunk ? op->id : counting->newest_in_chunk;
}

static void count_verdict(const struct traced_verdict *verdict, void *context) {
  struct counting *counting = context;
  if (verdict->op_id > counting->newest_in_chunk)
    counting->newest_in_chunk = verdict->op_id;
}

static bool is_wanted(const struct last_ops *last, uint64_t id) {
  return id && last->wanted && id + last->wanted > last->newest_id;
}

bool last_ops_take_chunk(struct last_ops *last, const struct chunk_header *header,
                         const uint8_t *records) {
  struct counting counting = {last, 0};
  bool valid = events_visit(header, records,
                            (struct event_visitor){count_op, count_verdict, .context = &counting});
  size_t kept = 0;
  LIST_EACH (chunk, last->chunks) {
    if (is_wanted(last, chunk->newest_id))
      last->chunks.items[kept++] = *chunk;
    else
      free(chunk->records);
  }
  last->chunks.count = kept;
  if (is_wanted(last, counting.newest_in_chunk) && kept < 2 * last->wanted)
    *LIST_ADD(last->chunks) =
        (struct kept_chunk){*header, duplicate(records, header->bytes), counting.newest_in_chunk};
  return valid;
}

struct keeping_ops {
  const struct last_ops *last;
  struct process *process;
};

static void keep_op(const struct traced_op *op, void *context) {
  struct keeping_ops *keeping = context;
  struct process *process = keeping->process;
  if (!is_wanted(keeping->last, op->id) || process->last_ops.count == keeping->last->wanted)
    return;
  struct traced_op *kept = LIST_ADD(process->last_ops);
  *kept = *op;
  kept->tensors =
      duplicate(op->tensors, (op->input_count + op->output_count) * sizeof *op->tensors);
  *LIST_ADD(process->owned) = kept->tensors;
}

static int compare_ids(const void *a, const void *b) {
  return COMPARE(((const struct traced_op *)a)->id, ((const struct traced_op *)b)->id);
}

static void apply_verdict(const struct traced_verdict *verdict, void *context) {
  const struct process *process = context;
  const struct traced_op key = {.id = verdict->op_id}, *op = NULL;
  if (process->last_ops.count)
    op = bsearch(&key, process->last_ops.items, process->last_ops.count, sizeof key, compare_ids);
  if (op)
    op_take_verdict(op, verdict);
}

void last_ops_finish(struct last_ops *last, struct process *process) {
  struct keeping_ops keeping = {last, process};
  LIST_EACH (chunk, last->chunks) {
    events_visit(&chunk->header, chunk->records,
                 (struct event_visitor){keep_op, .context = &keeping});
  }
  LIST_SORT(process->last_ops, compare_ids);
  LIST_EACH (chunk, last->chunks) {
    events_visit(&chunk->header, chunk->records,
                 (struct event_visitor){.verdict = apply_verdict, .context = process});
    free(chunk->records);
  }
  free(last->chunks.items);
}
