/* Scans of small tensors wait here, for each stream, and leave in one launch. The host's tensors
 * are not retained, which would change what it frees and reuses. Instead a backlog is launched
 * before any memory in it can change: when a storage dies, and ahead of any work that is not
 * functional. */
#ifndef AGENT_EVENTS_BACKLOG_H
#define AGENT_EVENTS_BACKLOG_H

#include "agent/events/queued.h"

extern atomic_uint backlogs_in_use; /* a bit for each */

/* For an event with reserved room. Sets `is_enqueued` once its scans have been launched. */
void backlog_add(struct queued *queued);
void backlog_flush_now(void);
/* Launches those that may have a tensor in the storage. */
void backlog_flush_storage(const struct agent_storage *storage);

static inline void backlog_flush(void) {
  if (atomic_load_explicit(&backlogs_in_use, memory_order_relaxed))
    backlog_flush_now();
}

#endif
