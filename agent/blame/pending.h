/* A graph may update the weights before it has computed the loss. What its backward pass made is
 * then no root cause if that loss turns out to be bad too, so it waits until that is known. */
#ifndef AGENT_BLAME_PENDING_H
#define AGENT_BLAME_PENDING_H

#include "agent/blame/types.h"

/* Posts the harm, now or once its step's loss is known, with the root cause first. */
void pending_post(const struct agent_op *op, const struct harm *harm);
/* The step has ended, so no loss will come. */
void pending_post_all(void);

#endif
