/* The queue of entries, and the waiting for it. */
#ifndef AGENT_LATE_QUEUE_H
#define AGENT_LATE_QUEUE_H

#include "agent/late/entry.h"

#define QUEUE_MAX_ENTRIES 32768

/* Takes the entry over, launches its scans, and judges what is ready. With `waits`, that includes
 * the entry itself. */
void queue_add(struct entry *entry, bool waits);
/* AGENT_STOP, once, if an entry that has been judged asked for it. */
enum agent_verdict queue_take_verdict(void);

#endif
