/* The agent's side of launches, copies and their timings. */
#ifndef AGENT_DEVICE_EVENTS_H
#define AGENT_DEVICE_EVENTS_H

/* Writes the totals that the journal does not have yet. */
void device_events_flush(void);
/* In a forked child, which has a journal of its own. */
void device_events_forget(void);

#endif
