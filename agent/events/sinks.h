/* Values that are read rather than written: losses, what the program looks at, and loss scales. */
#ifndef AGENT_EVENTS_SINKS_H
#define AGENT_EVENTS_SINKS_H

#include "agent/api/events.h"

/* Before the product is judged: sees whether it scales a loss, and if so checks the loss itself. */
enum agent_action sinks_check_product(struct agent_op *op);
/* After an op that has written loss scales. */
enum agent_action sinks_check_loss_scales(const struct agent_op *op);

enum agent_action sinks_check_dropped_updates(const struct agent_op *op);

#endif
