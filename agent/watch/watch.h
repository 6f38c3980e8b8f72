/* The options that look at tensors' values: TFC_WATCH, TFC_FILTER, TFC_HASH and the debugger. Ops
 * come here only if `settings.watches` is set. */
#ifndef AGENT_WATCH_WATCH_H
#define AGENT_WATCH_WATCH_H

#include "agent/api/events.h"

void watch_op_begins(const struct agent_op *op);
/* Once the op is in the trace. */
enum agent_action watch_op_ended(const struct agent_op *op);

#endif
