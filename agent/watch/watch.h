/* The options that look at tensors' values: TFC_WATCH, TFC_FILTER, TFC_HASH and the debugger. Ops
 * come here only if `settings.watches` is set. */
#ifndef AGENT_WATCH_WATCH_H
#define AGENT_WATCH_WATCH_H

#include "agent/events.h"

void watch_op_begins(const struct agent_op *op);
/* Once the op is in the trace. */
enum agent_verdict watch_op_ended(const struct agent_op *op);
void watch_finish(void);
void watch_after_fork(void);
/* The options have changed. */
void watch_start_again(void);

#endif
