/* A graph may update the weights before it has computed the loss. What its backward pass made is
 * then no root cause if that loss turns out to be bad too, so it is held until that is known. */
#ifndef AGENT_BLAME_HELD_H
#define AGENT_BLAME_HELD_H

#include "agent/blame/lineage.h"

/* Needs no lock. */
bool held_any(void);
/* Takes a value that has reached state, or returns false if that should be a finding at once. */
bool held_take(const struct agent_op *op, const struct trail *trail, agent_name sink_name);
/* Whether all that is held may follow from a bad loss with this origin. */
bool held_may_follow(const struct origin *origin);
void held_release(void);
/* In a forked child, where it is the parent's to report. */
void held_abandon_all(void);

#endif
