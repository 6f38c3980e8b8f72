/* The second stage of the pipeline, for a back end that answers at once. */
#ifndef AGENT_EVENTS_MEASURE_H
#define AGENT_EVENTS_MEASURE_H

#include "agent/events/plan.h"
#include "agent/events/queue.h"
#include "agent/tensor/scan.h"

/* Returns whether the view is finite. `host` is that of an op that has just written it, or NULL. */
ALWAYS_INLINE bool measure_now(const struct agent_host *host, struct agent_view *view) {
  view->notes.flags |= VIEW_SCANNED;
  return cpu_backend.scan(host, view);
}

/* What a queued op copied to the CPU has no lineage until that op has been judged. */
static inline void measure_catch_up(const struct agent_view *view) {
  uint32_t absmax;
  if (view->notes.flags & STORAGE_FROM_DEVICE && queue_is_busy() && plan_can_scan(view) &&
      !scan_is_finite(view, &absmax))
    queue_wait_for_op(view->notes.producer);
}

#endif
