/* PyTorch's OpenMP threads, which scan a large output after they have computed it. */
#ifndef HOOKS_TORCH_OPENMP_H
#define HOOKS_TORCH_OPENMP_H

#include "agent/api/events.h"

/* Without OpenMP it does nothing, which costs only time. */
void openmp_start(void);
void openmp_op_begins(void);
/* Only after an op that used those threads itself: starting them would make a later fork unsafe. */
bool openmp_share_work(agent_share *run, void *task);

#endif
