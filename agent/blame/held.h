/* Harms that depend on what the program does next. Each is posted or let go once that is known. */
#ifndef AGENT_BLAME_HELD_H
#define AGENT_BLAME_HELD_H

#include "agent/blame/excuses.h"
#include "agent/blame/state.h"

/* Returns false if the harm is certain already. */
bool held_takes(const struct arrival *arrival, const struct harm *harm);

/* What has just happened, or is about to. */
enum held_event { HELD_OP, HELD_UPDATE, HELD_SINK, HELD_STEP_ENDS, HELD_RUN_ENDS };
void held_review(enum held_event event);
/* Once the op's outputs have their lineage. */
void held_note_outputs(const struct agent_op *op);

/* Whether an op must call that. Takes no lock. */
static inline bool held_wants_review(bool is_update) {
  return atomic_load_explicit(is_update ? &blame.held.count : &blame.held.cleanups,
                              memory_order_relaxed);
}

#endif
