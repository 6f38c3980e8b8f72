/* A cause is one op at one site, however often it is an origin. Each is written to the journal
 * once, and the report lists as harmless those that no finding claims. */
#ifndef AGENT_BLAME_CAUSES_H
#define AGENT_BLAME_CAUSES_H

#include "agent/blame/origin.h"

void cause_count(const struct origin *origin);
/* The bytes that the cause may still spend on evidence. It refills with time. */
int64_t *cause_allowance(const struct origin *origin);
void cause_mark_escaped(const struct origin *origin);
void cause_join_finding(uint64_t cause_key, uint32_t finding);
/* Whether a step has gone by with this cause at work and no harm done. */
bool cause_is_routine(const struct origin *origin);

/* The cause's id in the journal, or 0. */
uint32_t cause_id(const struct origin *origin);
/* The finding that this very cause is the root of, or that shares its line; else 0. */
uint32_t cause_root_of(const struct origin *origin);
void cause_set_root_of(const struct origin *origin, uint32_t finding);

/* Writes the counts that the journal does not have yet. */
void causes_flush(void);
/* In a forked child, which has a journal of its own. */
void causes_forget(void);

#endif
