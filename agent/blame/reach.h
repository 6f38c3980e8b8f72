/* The one way from a value at a sink to a harm. */
#ifndef AGENT_BLAME_REACH_H
#define AGENT_BLAME_REACH_H

#include "agent/blame/excuses.h"

/* `arrival.trail` may be NULL. Returns whether the value is a harm already. */
bool reach(struct arrival arrival);

#endif
