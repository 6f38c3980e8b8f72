/* Replays the equations that hold jaxprs: calls, branches, loops and shard_map. */
#ifndef HOOKS_JAX_CONTROL_FLOW_H
#define HOOKS_JAX_CONTROL_FLOW_H

#include "hooks/jax/interpreter.h"

py_object *control_flow_run(struct interpreter state, py_object *equation, py_object *operands);

#endif
