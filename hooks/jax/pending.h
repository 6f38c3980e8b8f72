/* Calls whose results have not been checked. They are given to the agent in order, once their
 * results are ready, so that the program does not wait for them. */
#ifndef HOOKS_JAX_PENDING_H
#define HOOKS_JAX_PENDING_H

#include "hooks/jax/calls.h"

/* Takes over the caller's reference. */
void pending_add(struct call *call);
/* Checks the calls up to `serial`, waiting if need be, and any others that are ready. */
void pending_check(uint64_t serial);
/* The serial number of the last call that has been checked. */
uint64_t pending_last_checked(void);
/* Reports the time that a call spent on tracing and compiling. */
void pending_note_compilation(const struct call *call, uint64_t started_ns);

#endif
