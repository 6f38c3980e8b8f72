/* A back end measures the tensors of one type of device. The CPU's answers at once. A late one
 * takes the scans of an op as a batch, and its answers are polled for. */
#ifndef AGENT_DEVICE_BACKEND_H
#define AGENT_DEVICE_BACKEND_H

#include "agent/base/recording.h"
#include "agent/tensor/digest.h"

#define BATCH_MAX_OPERANDS 8
/* An order takes a result slot, and one more for each operand. No batch may take more than this. */
#define BATCH_MAX_SLOTS 8192
#define GRAPH_MAX_SLOTS 32768

/* Its views are those of a queued op, which have digests. */
struct scan_order {
  struct agent_view *subject;
  /* Inputs that are examined too if the subject is not finite. */
  struct agent_view *operands[BATCH_MAX_OPERANDS];
  uint8_t operand_count;
  bool is_elementwise; /* the operands are read at the subject's first bad elements */
  bool is_thorough;    /* examine at once: for a subject that is likely not to be finite */
  bool may_keep;       /* the operands of a birth may be copied */
  uint32_t absmax;     /* the back end's own */
};

/* The scans of one op, on one stream. */
struct scan_batch {
  const struct backend *backend; /* NULL if there is nothing to wait for */
  struct scan_order *orders;
  uint32_t order_count, slot_count;
  bool has_failed;         /* so has the device, and some answers will never come */
  bool may_be_held;        /* its launch can wait, and can be made by another thread */
  uint64_t capture;        /* the id of the capture that its stream is in, or 0 */
  struct scan_batch *next; /* of those that are launched together */

  /* The back end's own. */
  struct scan_context *scanner;
  void *stream;
  uint64_t first_slot;
  uint32_t finished_count, finished_slots;
};

/* The scans in a captured graph. Their slots count from a place that each launch chooses. */
struct scan_graph {
  struct scan_context *scanner; /* NULL until it has a scan */
  uint32_t switch_number, slot_count;
};

/* What the driver's hook has said, which spares a back end questions to the driver. */
extern atomic_bool driver_is_hooked;
extern atomic_int live_captures;

struct backend {
  /* Of a back end that answers at once: puts the answer in the view's notes, and returns whether
   * it is finite. `host` is that of an op that has just written the view, or NULL. */
  bool (*scan)(const struct agent_host *host, struct agent_view *view);

  /* The rest are a late back end's, in the order that they are called for a batch. */

  /* Gets ready to scan on the view's stream. If that cannot be done, it warns and returns false. */
  bool (*open)(struct scan_batch *batch, const struct agent_view *view);
  /* False if there is no room yet. */
  bool (*reserve)(struct scan_batch *batch);
  /* Puts a list of batches on the stream that they share. */
  void (*launch)(struct scan_batch *first);
  /* A thread is about to wait, so nothing may be held back. May be NULL. */
  void (*flush)(void);
  /* This and the next two only read host memory, so they work after a driver has shut down. */
  bool (*poll)(struct scan_batch *batch);
  /* Fills in notes and digests. A subject whose scan was lost gets neither. */
  void (*read)(struct scan_batch *batch);
  /* After this, snapshots are no longer valid. */
  void (*release)(const struct scan_batch *batch);

  /* In place of `reserve` and `launch`, for a batch with a `capture`. False if it cannot be done.
   */
  bool (*capture)(struct scan_batch *batch, struct scan_graph *graph);
  /* Before each launch of the graph, with a list of copies of all its batches. Reserves their room
   * and switches the scans on. False if there is no room yet. */
  bool (*arm)(const struct scan_graph *graph, struct scan_batch *first, void *stream);
  /* After it, so that a launch that goes unseen writes nothing. */
  void (*disarm)(const struct scan_graph *graph, void *stream);
  /* If the launch has failed: the batches are done, with no answers. */
  void (*cancel)(const struct scan_batch *first);
  void (*drop)(const struct scan_graph *graph);

  /* Copies memory of the view's device to the host, once the view's stream has got that far. */
  bool (*fetch)(const struct agent_view *view, const void *from, void *to, size_t bytes);
};

extern const struct backend cpu_backend, late_cpu_backend, cuda_backend;

/* NULL for a device that cannot be read. */
static inline const struct backend *backend_of(const struct agent_view *view) {
  if (view->device == DEVICE_CPU)
    return device_is_late(DEVICE_CPU) ? &late_cpu_backend : &cpu_backend;
  return view->device == DEVICE_CUDA ? &cuda_backend : NULL;
}

#endif
