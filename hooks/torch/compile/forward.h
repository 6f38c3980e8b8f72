/* Stands in for what a back end has made of a graph. */
#ifndef HOOKS_TORCH_COMPILE_FORWARD_H
#define HOOKS_TORCH_COMPILE_FORWARD_H

#include "hooks/torch/compile/graph.h"

/* `owner` is the graph's capsule. */
py_object *forward_run(py_object *owner, py_object *arguments, py_object *keywords);

#endif
