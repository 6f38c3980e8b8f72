/* PyTorch's OpenMP threads, which scan a large output after they have computed it. */
#ifndef HOOKS_TORCH_TEAM_H
#define HOOKS_TORCH_TEAM_H

#include "agent/events.h"

/* Without OpenMP it does nothing, which costs only time. */
void team_start(void);
void team_op_begins(void);
/* Only after an op that used the team itself: starting one would make a later fork unsafe. */
bool team_share_work(agent_share *run, void *task);

#endif
