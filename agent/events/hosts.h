/* The hosts that have been heard from, which the report lists under `hooks`. */
#ifndef AGENT_EVENTS_HOSTS_H
#define AGENT_EVENTS_HOSTS_H

#include "agent/api/events.h"

extern AGENT_THREAD_LOCAL const struct agent_host *hosts_last_on_thread;

void hosts_note_new(const struct agent_host *host);

/* For a host that reports an op. */
ALWAYS_INLINE void hosts_note(const struct agent_host *host) {
  if (host != hosts_last_on_thread)
    hosts_note_new(host);
}

/* For a host that reports what a driver or the processor does, and perhaps no op. */
void hosts_list(const struct agent_host *host);

#endif
