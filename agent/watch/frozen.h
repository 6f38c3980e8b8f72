/* Warns of trained weights that have stopped changing. It looks at a sample of each, now and then.
 */
#ifndef AGENT_WATCH_FROZEN_H
#define AGENT_WATCH_FROZEN_H

#include "agent/api/events.h"

/* For an op that has updated weights, while agent_checks_weights() is true. */
void frozen_note_update(const struct agent_op *op);
void frozen_step_ends(uint64_t step);

#endif
