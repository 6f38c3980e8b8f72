/* Counts each op at each site as an origin. Each is written to the journal once, and the report
 * lists as harmless those that no finding claims. */
#ifndef AGENT_BLAME_CAUSES_H
#define AGENT_BLAME_CAUSES_H

#include "agent/blame/types.h"

void cause_count(struct origin *origin);
/* The bytes that the cause may still spend on evidence. It refills with time. */
int64_t *cause_allowance(const struct origin *origin);
void cause_mark_escaped(struct origin *origin);
/* Its values have gone into this collective, so another rank may be harmed by them. */
void cause_mark_sent(struct origin *origin, const struct collective *collective);
/* The rule has let its values go. */
void cause_note_rule(const struct origin *origin, const struct rule *rule);
void cause_join_finding(uint64_t cause_key, uint32_t finding);
/* Whether a step has gone by with this cause at work and no harm done. */
bool cause_is_routine(const struct origin *origin);

/* The cause's id in the journal, or 0. */
uint32_t cause_id(const struct origin *origin);
/* The finding that this very cause is the root of, or that shares its line; else 0. */
uint32_t cause_root_of(const struct origin *origin);
void cause_set_root_of(const struct origin *origin, uint32_t finding);

/* Posts the last counts. */
void causes_post_all(void);

#endif
