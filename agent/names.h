/* The agent's side of the names and sites that events.h hands out. */
#ifndef AGENT_NAMES_H
#define AGENT_NAMES_H

#include "agent/events.h"
#include "common/trace/frame.h"

void site_stack(agent_site site, struct stack *stack);
/* The frame that stack_source would pick; all zero for site 0. */
struct frame site_source(agent_site site);
/* The calling thread's native stack from the frame of `site` outward, or `site` itself if that
 * frame is not on the stack. */
agent_site site_with_callers(agent_site site);
/* Whether a site or name has been refused for lack of room. */
bool names_overflowed(void);

/* Writes all names and sites to a new journal. The caller holds LOCK_NAMES. */
void names_replay(void);

#endif
