/* The agent's side of the names and sites that api/names.h hands out. */
#ifndef AGENT_BASE_NAMES_H
#define AGENT_BASE_NAMES_H

#include "agent/api/events.h"
#include "common/trace/frame.h"

void site_stack(agent_site site, struct stack *stack);
/* The frame that stack_source would pick; all zero for site 0. */
/* Under one call such as trainer.train() all ops have one line of the user's. Where that is the
 * line of `other` too, this gives the library's. */
struct frame site_source_beside(agent_site id, agent_site other);
struct frame site_source(agent_site site);
/* The calling thread's native stack from the frame of `site` outward, or `site` itself if that
 * frame is not on the stack. */
agent_site site_with_callers(agent_site site);
/* Before site_with_callers, with no lock held. Warns if stacks cannot be unwound. */
void sites_prepare_to_unwind(void);

/* Writes the names and sites that were made under LOCK_BLAME. */
void names_catch_up(void);
/* Writes all names and sites to a new journal. The caller holds LOCK_NAMES. */
void names_write_all(void);

#endif
