/* One root cause is one finding. This tells which finding a harm belongs to. They count from 1. */
#ifndef AGENT_BLAME_ROOTS_H
#define AGENT_BLAME_ROOTS_H

#include "agent/blame/types.h"

/* The finding that the origin is a consequence of, or 0. */
uint32_t roots_find_cause_of(const struct origin *origin, bool is_overflow);
/* The finding that the harm belongs to, or 0 if it may be a new one. */
uint32_t roots_find(const struct harm *harm, bool is_overflow);
/* After that has returned 0: gives the next number to the harm's finding. */
void roots_add(const struct harm *harm, bool is_overflow);
void roots_attach(const struct harm *harm, uint32_t number);

#endif
