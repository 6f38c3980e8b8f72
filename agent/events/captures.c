#include "agent/events/captures.h"

#include "agent/api/device.h"
#include "agent/base/locks.h"
#include "agent/events/backlog.h"
#include "agent/tensor/storages.h"
#include "common/base/memo.h"

#include <stdlib.h>

#define GONE 1 /* a memo cannot forget */

/* All with LOCK_GRAPHS. */
static struct memo by_capture, by_handle;
static struct captured_graph *growing; /* the live capture that was last added to */
static atomic_bool is_nearly_full;

static struct captured_graph *find(struct memo *memo, uint64_t key) {
  uint64_t found = memo_find(memo, key);
  return found > GONE ? (struct captured_graph *)found : NULL;
}

/* Takes a reference over. */
static void put(struct memo *memo, uint64_t key, struct captured_graph *graph) {
  struct captured_graph *old = find(memo, key);
  if (graph || old)
    memo_put_growing(memo, key, graph ? (uintptr_t)graph : GONE);
  captures_release(old);
}

static struct captured_graph *retain(struct captured_graph *graph) {
  if (graph)
    graph->references++;
  return graph;
}

struct captured_graph *captures_find(const void *handle) {
  return retain(find(&by_handle, (uintptr_t)handle));
}

void captures_release(struct captured_graph *graph) {
  if (!graph || --graph->references)
    return;
  for (struct queued *queued = graph->first, *next; queued; queued = next) {
    next = queued->next;
    queued_release(queued);
  }
  if (graph->scans.scanner)
    cuda_backend.drop(&graph->scans);
  free(graph);
}

static struct captured_graph *graph_of_capture(uint64_t id) {
  struct captured_graph *graph = find(&by_capture, id);
  if (!graph && (graph = agent_needs(calloc(1, sizeof *graph))))
    put(&by_capture, id, retain(graph));
  return find(&by_capture, id);
}

static void append(struct captured_graph *graph, struct queued *queued) {
  if (graph->first)
    graph->last->next = queued;
  else
    graph->first = queued;
  graph->last = queued;
}

/* A library's caller may point a captured kernel at other memory, and leave the scan behind. */
void captures_add(struct queued *queued, const struct agent_host *host) {
  struct scan_batch *batch = &queued->batch;
  if (queued->kind == QUEUED_PROBE || host->is_library) {
    if (host->is_library)
      agent_blind("cuBLAS products inside CUDA graphs", "run without capture to have them checked");
    queued_release(queued);
    return;
  }
  for (uint32_t i = 0; i < queued->op.output_count; i++)
    queued->op.outputs[i].notes.flags |= VIEW_IN_GRAPH;
  lock_take(LOCK_GRAPHS);
  struct captured_graph *graph = growing = graph_of_capture(batch->capture);
  bool is_kept = graph && (!batch->backend || batch->backend->capture(batch, &graph->scans));
  if (is_kept)
    append(graph, queued);
  is_nearly_full = graph && graph->scans.slot_count > GRAPH_MAX_SLOTS / 2;
  lock_drop(LOCK_GRAPHS);
  if (is_kept)
    return;
  agent_blind("some ops inside CUDA graphs (over 4,096 graphs, or one that has several GPUs or "
              "over 20,000 tensors)",
              "capture less at a time");
  queued_release(queued);
}

bool captures_take_step(void) {
  if (!live_captures)
    return false;
  lock_take(LOCK_GRAPHS);
  struct queued *step = growing ? queued_new(QUEUED_STEP) : NULL;
  if (step)
    append(growing, step);
  lock_drop(LOCK_GRAPHS);
  return step;
}

bool captures_have_room_for_operands(void) {
  return !atomic_load_explicit(&is_nearly_full, memory_order_relaxed);
}

void agent_capture_begins(void) {
  live_captures++;
  backlog_flush();
}

/* A capture with no ops is noted too, so that its launches are not taken for unknown ones. */
void agent_capture_ends(uint64_t id, const void *graph) {
  lock_take(LOCK_GRAPHS);
  if (graph)
    put(&by_handle, (uintptr_t)graph, id ? retain(graph_of_capture(id)) : NULL);
  if (id) {
    growing = NULL;
    is_nearly_full = false;
    put(&by_capture, id, NULL);
  }
  lock_drop(LOCK_GRAPHS);
  live_captures--;
}

void agent_graph_copied(const void *handle, const void *source) {
  lock_take(LOCK_GRAPHS);
  put(&by_handle, (uintptr_t)handle, source ? captures_find(source) : NULL);
  lock_drop(LOCK_GRAPHS);
}
