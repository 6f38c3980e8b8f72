/* Check the edges, and replay on a fault: finds the origin of a value inside a region. */
#ifndef AGENT_EVENTS_REPLAY_H
#define AGENT_EVENTS_REPLAY_H

#include "agent/api/events.h"

/* This thread is in an agent_replay, so its ops reach no sink and end no step. */
extern AGENT_THREAD_LOCAL bool replay_is_running;

/* Holds the lineage that the last replay of the region gave to one of its outputs. */
struct agent_view replay_channel(const struct agent_op *region, uint32_t output);

/* For a region whose outputs have been planned, and measured unless it is late. Replays it if one
 * is newly bad. Returns the inputs to judge it by, its own and then a channel for each output, or
 * NULL to judge it as it is. Free them with free(). */
struct agent_view *replay_if_bad(struct agent_op *region, bool is_late);

#endif
