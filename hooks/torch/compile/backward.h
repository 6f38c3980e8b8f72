/* Watches the backward pass of a graph, which is one autograd node. */
#ifndef HOOKS_TORCH_COMPILE_BACKWARD_H
#define HOOKS_TORCH_COMPILE_BACKWARD_H

#include "hooks/torch/compile/graph.h"

/* After a forward pass whose nodes are numbered from `first_node`: hands the run to its node.
 * Returns false if its results have gradients but no such node. Needs the GIL. */
bool backward_watch(py_object *run_capsule, py_object *results, uint64_t first_node);

#endif
