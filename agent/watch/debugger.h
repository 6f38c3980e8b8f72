/* The agent's side of `tfc debug -- CMD`. A thread pauses by holding LOCK_DEBUGGER while it waits
 * for orders, and the others stop at their next op. If the debugger goes, the program carries on.
 */
#ifndef AGENT_WATCH_DEBUGGER_H
#define AGENT_WATCH_DEBUGGER_H

#include "agent/watch/sample.h"

/* Before the first op, with LOCK_DEBUGGER. */
void debugger_start(void);
bool debugger_is_attached(void);
/* Returns once the program is not paused. */
void debugger_wait(void);
/* Keeps a copy, and tries the filter of `run -f` on a new output. Returns whether it was kept. */
bool debugger_examine(struct sample *sample, bool is_new);

/* These may pause, and must be called from outside the agent, with all ops judged. */
void debugger_op_ended(const struct agent_op *op);
void debugger_step_ended(uint64_t step);
void debugger_finish(void);

/* In a forked child, which introduces itself anew. */
void debugger_forget(void);

#endif
