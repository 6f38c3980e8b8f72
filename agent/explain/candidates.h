/* Places at which the processor has trapped. Nothing follows their values, so none is a finding. */
#ifndef AGENT_EXPLAIN_CANDIDATES_H
#define AGENT_EXPLAIN_CANDIDATES_H

#include "agent/api/process.h"

/* As agent_trap. Call between guest_enter and guest_leave. */
uint64_t candidates_count(enum agent_trap_kind kind, const void *after, agent_site script);

#endif
