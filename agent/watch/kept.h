/* Copies of the tensors of the step in progress, for the debugger. Callers hold LOCK_DEBUGGER. */
#ifndef AGENT_WATCH_KEPT_H
#define AGENT_WATCH_KEPT_H

#include "agent/watch/sample.h"

/* To stay within `room` bytes it lets go of the oldest, if it may. Returns whether it was kept. */
bool kept_add(struct sample *sample, uint64_t room, bool may_drop_oldest);
/* NULL if there is none. */
const struct dense *kept_find(struct tensor_key key);
/* How many tensors were refused or dropped since the last kept_clear. */
uint64_t kept_losses(void);
void kept_clear(void);
/* In a forked child, where the list may be half changed. */
void kept_abandon(void);

#endif
