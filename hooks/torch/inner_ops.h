/* Only the outermost op of a thread is checked, yet PyTorch boxes the arguments and results of each
 * op inside it for the hook, and those are three ops in four. This spares it that work. */
#ifndef HOOKS_TORCH_INNER_OPS_H
#define HOOKS_TORCH_INNER_OPS_H

#include "hooks/torch/library.h"

/* Call just after library_observe, with the same `start`. On a release that it does not understand
 * it does nothing, which costs only time. */
void inner_ops_hide_from(const void *start);

/* Whether nothing else observes this thread's ops. False until one has shown that. */
bool inner_ops_hook_is_alone(void);

#endif
