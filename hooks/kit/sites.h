/* The calling thread's Python stack as a site. None of this needs the GIL. */
#ifndef HOOKS_KIT_SITES_H
#define HOOKS_KIT_SITES_H

#include "agent/api/events.h"
#include "hooks/kit/frames.h"

/* 0 if the thread runs no Python. A stack that was seen before costs one walk and one look-up. */
agent_site python_site(void);

/* May rewrite `described`, with strings that outlive python_site_from(). Returns false to leave
 * the frame out. Frames come innermost first. */
typedef bool python_frame_mapper(const struct python_frame *frame, struct agent_frame *described,
                                 void *context);

/* The stack from `innermost` outwards. `map` may be NULL, and runs only for a new site: where it
 * would treat one stack in two ways, tell them apart by `variant`, which is 0 with no mapper. */
agent_site python_site_from(struct python_frame innermost, uint64_t variant,
                            python_frame_mapper *map, void *context);

/* The frames inside the one whose record is `boundary`, as if `caller` had called them. */
agent_site python_site_inside(struct python_frame innermost, const char *boundary,
                              agent_site caller);

#endif
