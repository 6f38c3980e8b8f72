/* Turns each thread's outermost op into the agent's events. That is the op the user wrote (linear,
 * not addmm), its results are complete, and its scratch values and masks stay hidden. */
#ifndef HOOKS_TORCH_CALLS_H
#define HOOKS_TORCH_CALLS_H

#include "hooks/torch/threads.h"

/* Sets thread->call.record, unless the op is better seen through the ops that it runs. */
void call_begin(struct torch_thread *thread, const struct record *record,
                const struct operator_info *info);
void call_end(struct torch_thread *thread);

#endif
