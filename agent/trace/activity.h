/* Keeps the last collectives in the live file, from which `tfc report` tells who waits for whom. */
#ifndef AGENT_TRACE_ACTIVITY_H
#define AGENT_TRACE_ACTIVITY_H

#include "agent/api/events.h"

void activity_note_collective(const struct agent_op *op, uint64_t sequence);

#endif
