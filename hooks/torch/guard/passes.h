/* The backward pass of a model's call. Its nodes are hidden from when a result gets its gradient.
 * What they give is checked where it leaves: at an argument's node, and at the end of the pass. */
#ifndef HOOKS_TORCH_GUARD_PASSES_H
#define HOOKS_TORCH_GUARD_PASSES_H

#include "hooks/torch/guard/model.h"

/* Just after the call, with the tuple of its results. Their nodes then own it. Needs the GIL. */
void passes_watch(py_object *capsule, py_object *results);

#endif
