/* Which outputs were not finite the last time, as a mask never is. For those, the whole device
 * examines at once what one block would otherwise be left to, and operands are kept only now and
 * then. */
#ifndef AGENT_LATE_HABITS_H
#define AGENT_LATE_HABITS_H

#include "agent/late/scanner.h"

/* Sets `is_thorough` and `may_keep`. */
void habits_advise(const struct agent_op *op, struct scan_order *order);
void habits_learn(const struct agent_op *op, const struct scan_order *order);

#endif
