/* Check the edges, and replay on a fault: finds the origin of a value inside a region. */
#ifndef AGENT_EVENTS_REPLAY_H
#define AGENT_EVENTS_REPLAY_H

#include "agent/api/events.h"

/* This thread is in an agent_replay. */
extern AGENT_THREAD_LOCAL bool replay_is_running;
/* On any thread. */
extern _Atomic bool replay_is_under_way;

/* Such an op reaches no sink and ends no step. */
static inline bool replay_has_op(const struct agent_op *op) {
  return replay_is_running || op->type.traits & AGENT_OP_IN_REPLAY;
}

/* What a replay has shown of a region. */
struct replayed {
  /* To judge it by: its own and then a channel for each output. Free them with free(). NULL if it
   * is to be judged as it is. */
  struct agent_view *inputs;
  struct agent_op raised; /* without operands: the op that failed, if it has a name */
};

/* For a region whose outputs have been planned, and measured unless it is late. Replays it if one
 * is newly bad. */
void replay_if_bad(struct agent_op *region, bool is_late, struct replayed *replayed);

/* For a region that has failed: if an op refuses a NaN in its replay, that value has done harm. */
enum agent_action replay_failed_region(const struct agent_op *region);

/* These hold the lineage that a region's last replay gave to one of its outputs, or that the inputs
 * of the op had at which it failed. */
#define REPLAY_FAILURE UINT32_MAX
struct agent_view replay_channel(const struct agent_op *region, uint32_t output);
/* Notes an op of the running replay that has failed, and returns its region, or NULL. */
const struct agent_op *replay_note_failure(const struct agent_op *op);

/* Counts what the running replay allocates on the CPU, or with a minus sign frees. */
void replay_count_memory(int64_t bytes);

#endif
