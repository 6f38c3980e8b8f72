/* An event that waits for a late back end, with copies of all that the hook owned. */
#ifndef AGENT_EVENTS_QUEUED_H
#define AGENT_EVENTS_QUEUED_H

#include "agent/device/backend.h"
#include "common/trace/records.h"

enum queued_kind {
  QUEUED_INPUTS,  /* scans of inputs, before their op */
  QUEUED_OUTPUTS, /* the op */
  QUEUED_PROBE,   /* scans of outputs, which nothing judges */
  QUEUED_SINK,
  QUEUED_LOSS_SCALE,
  QUEUED_STEP,
  QUEUED_FORGET,
};

struct queued {
  struct queued *_Atomic next;
  atomic_bool is_enqueued; /* on its back end */
  atomic_int references;
  enum queued_kind kind;
  size_t bytes;
  /* A launch of a graph queues a copy of each event that was captured. */
  struct queued *original, *last_copy;
  struct scan_batch batch;
  union {
    struct {
      struct agent_op op;
      struct agent_details details;
      enum agent_sink_kind sink;
    };
    struct step_record step;
    struct agent_storage forgotten;
  };
};

static inline struct queued *queued_of(struct scan_batch *batch) {
  return (struct queued *)((char *)batch - offsetof(struct queued, batch));
}

static inline bool queued_has_op(const struct queued *queued) {
  return queued->kind != QUEUED_STEP && queued->kind != QUEUED_FORGET;
}

/* These return one reference, or NULL if memory has run out. The second leaves room for an order
 * for each output, or for each input if it has no output. */
struct queued *queued_new(enum queued_kind kind);
struct queued *queued_copy_op(enum queued_kind kind, const struct agent_op *op);
/* Events must be copied in the order of their capture. */
struct queued *queued_copy_captured(struct queued *original);
/* NULL is ignored. */
void queued_release(struct queued *queued);

/* Once its scans are done. */
enum agent_action queued_judge(struct queued *queued);

#endif
