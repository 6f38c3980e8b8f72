/* The ops that a value has passed through. */
#ifndef AGENT_BLAME_HOPS_H
#define AGENT_BLAME_HOPS_H

#include "agent/blame/types.h"

/* A long trail keeps both its ends, and the hop at which an Inf became a NaN. */
void trail_add_hop(struct trail *trail, struct hop hop);

#endif
