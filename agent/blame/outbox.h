/* What the rule has to tell. It is posted here under LOCK_BLAME, and explain/findings.c takes it
 * out to write and print it with that lock free. */
#ifndef AGENT_BLAME_OUTBOX_H
#define AGENT_BLAME_OUTBOX_H

#include "agent/blame/state.h"

void outbox_post_cause(struct cause *cause);
/* Copies the harm, and retains its origin. */
void outbox_post_harm(const struct harm *harm);
void outbox_post_limit(enum blame_limit limit);

/* Needs no lock. */
static inline bool outbox_has_news(void) {
  return atomic_load_explicit(&blame.outbox.has_news, memory_order_acquire);
}

/* One of the four is set. The taker gets the references, and frees the harm. */
struct news {
  unsigned limits;
  struct tally_record tally;
  struct origin *first_origin; /* with the tally, the first time */
  struct harm *harm;
  struct outcome_record outcome;
};

/* Causes come before harms, so that the journal has an origin before its finding. */
bool outbox_take(struct news *news);

#endif
