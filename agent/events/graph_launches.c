/* A launch of a CUDA graph runs its captured ops again, so each is queued again, in this step. */
#include "agent/api/device.h"
#include "agent/api/process.h"
#include "agent/base/locks.h"
#include "agent/base/pool.h"
#include "agent/blame/lineage.h"
#include "agent/device/history.h"
#include "agent/events/backlog.h"
#include "agent/events/captures.h"
#include "agent/events/queue.h"
#include "agent/events/steps.h"
#include "agent/tensor/storages.h"
#include "agent/trace/clock.h"
#include "agent/trace/window.h"
#include "agent/trace/writer.h"

struct agent_graph_launch {
  struct captured_graph *graph;
  struct queued *events;
  struct scan_batch *batches; /* of those that have scans */
  void *stream;
};

static void renew_orders(struct queued *copy) {
  copy->op.started_ns = trace_now();
  for (uint32_t i = 0; copy->kind == QUEUED_OUTPUTS && i < copy->batch.order_count; i++)
    history_advise(&copy->op, &copy->batch.orders[i]);
}

static bool copy_events(struct agent_graph_launch *launch) {
  struct queued *last = NULL;
  struct scan_batch **next_batch = &launch->batches;
  for (struct queued *original = launch->graph->first; original; original = original->next) {
    struct queued *copy = queued_copy_captured(original);
    if (!copy)
      return false;
    if (last)
      last->next = copy;
    else
      launch->events = copy;
    last = copy;
    if (!copy->batch.backend)
      continue;
    renew_orders(copy);
    *next_batch = &copy->batch;
    next_batch = &copy->batch.next;
  }
  return true;
}

static void drop(struct agent_graph_launch *launch) {
  for (struct queued *queued = launch->events, *next; queued; queued = next) {
    next = queued->next;
    queued_release(queued);
  }
  captures_release(launch->graph);
  pool_return(launch);
}

static bool make_room(struct agent_graph_launch *launch) {
  const struct scan_graph *scans = &launch->graph->scans;
  while (queue_length >= QUEUE_MAX_LENGTH ||
         (scans->scanner && !cuda_backend.arm(scans, launch->batches, launch->stream)))
    if (!queue_wait_for_one())
      return false;
  return true;
}

struct agent_graph_launch *agent_graph_begins(const void *handle, void *stream) {
  if (agent_is_paused || !lifecycle_has_started)
    return NULL;
  struct agent_graph_launch own = {.stream = stream};
  lock_take(LOCK_GRAPHS);
  own.graph = captures_find(handle);
  struct agent_graph_launch *launch =
      own.graph && own.graph->first ? agent_needs(pool_take(sizeof *launch)) : NULL;
  bool is_copied = false, has_moved = false;
  if (launch) {
    *launch = own;
    is_copied = copy_events(launch);
    has_moved = own.graph->was_launched && own.graph->last_stream != stream;
    own.graph->was_launched = true;
    own.graph->last_stream = stream;
  }
  lock_drop(LOCK_GRAPHS);
  if (!own.graph && !agent_op_in_flight() && agent_has_framework())
    agent_blind("a CUDA graph that was built or changed by hand",
                "a bad value is found where it leaves the graph");
  if (!launch) {
    captures_release(own.graph);
    return NULL;
  }
  /* Launches share one switch, which only a stream keeps in order. */
  if (has_moved)
    queue_wait_for_all();
  if (is_copied && make_room(launch))
    return launch;
  drop(launch);
  return NULL;
}

/* The graph may write a tensor that has been measured since the capture. */
static void forget_measurements(const struct agent_view *output) {
  struct agent_storage storage = storage_in_queue(output->storage);
  struct storage_facts facts = storages_get(&storage);
  if (!(facts.flags & STORAGE_MODERATE))
    return;
  facts.flags &= ~STORAGE_MODERATE;
  storages_put(&storage, &facts);
}

/* `shift` is how far op ids have moved since the capture, whose first op was `first_id`. */
static void renumber(struct agent_op *op, uint64_t first_id, uint64_t shift) {
  op->id += shift;
  op->step = process_totals->steps;
  for (struct agent_view *input = op->inputs; input < op->inputs + op->input_count; input++)
    input->notes.producer += input->notes.producer >= first_id ? shift : 0;
}

static void note_op(const struct agent_op *op) {
  if (op->phase == PHASE_BACKWARD)
    steps_note_gradients();
  for (uint32_t i = 0; i < op->output_count; i++)
    forget_measurements(&op->outputs[i]);
  if (window_has_step(op->step))
    write_op(op, op->started_ns);
}

static void queue_events(struct queued *events) {
  uint64_t first_id = UINT64_MAX, last_id = 0;
  for (const struct queued *queued = events; queued; queued = queued->next) {
    if (!queued_has_op(queued))
      continue;
    first_id = queued->op.id < first_id ? queued->op.id : first_id;
    last_id = queued->op.id > last_id ? queued->op.id : last_id;
  }
  uint64_t seen = atomic_fetch_add(&process_totals->ops_seen, last_id - first_id + 1);
  uint64_t shift = recording.inherited_ops + seen + 1 - first_id, now = trace_now();
  for (struct queued *queued = events, *next; queued; queued = next) {
    next = atomic_exchange(&queued->next, NULL);
    if (queued->kind == QUEUED_STEP) {
      queued_release(queued);
      agent_progress(AGENT_STEP_ENDS, NULL);
      continue;
    }
    queued->op.started_ns = now;
    renumber(&queued->op, first_id, shift);
    if (queued->kind == QUEUED_OUTPUTS)
      note_op(&queued->op);
    queue_add_launched(queued);
  }
}

/* Only the thread that judges may give slots back, so these go through the queue. */
static void queue_unanswered(struct agent_graph_launch *launch) {
  cuda_backend.cancel(launch->batches);
  for (struct scan_batch *batch = launch->batches; batch; batch = batch->next)
    queued_of(batch)->references++;
  for (struct queued *queued = launch->events, *next; queued; queued = next) {
    next = atomic_exchange(&queued->next, NULL);
    if (queued->kind == QUEUED_OUTPUTS) {
      queued_release(queued->op.scanned_inputs);
      queued->op.scanned_inputs = NULL;
    }
    if (queued->batch.backend) {
      queued->kind = QUEUED_PROBE;
      queue_add_launched(queued);
    }
    queued_release(queued);
  }
}

void agent_graph_ends(struct agent_graph_launch *launch, bool was_launched) {
  if (launch->graph->scans.scanner)
    cuda_backend.disarm(&launch->graph->scans, launch->stream);
  if (was_launched)
    queue_events(launch->events);
  else
    queue_unanswered(launch);
  launch->events = NULL;
  drop(launch);
  if (settings.check_mode == CHECK_STOP || settings.check_mode == CHECK_STRICT)
    queue_wait_for_all();
  else
    queue_move_on();
}
