/* Remembers which outputs were not finite the last time, as a mask is in every step. Such an output
 * is examined by all of the device's blocks at once, where a surprise is left to one block. Its
 * operands are kept only now and then. */
#ifndef AGENT_DEVICE_HISTORY_H
#define AGENT_DEVICE_HISTORY_H

#include "agent/device/backend.h"

/* Sets `is_thorough` and `may_keep`. */
void history_advise(const struct agent_op *op, struct scan_order *order);
void history_learn(const struct agent_op *op, const struct scan_order *order);

/* Whether an op at this place has been judged with an input that may have been bad. */
void history_learn_of_bad_input(const struct agent_op *op);
bool history_has_bad_input(const struct agent_op *op);

#endif
