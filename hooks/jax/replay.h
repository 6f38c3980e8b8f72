/* Runs a call again, op by op, for the agent. */
#ifndef HOOKS_JAX_REPLAY_H
#define HOOKS_JAX_REPLAY_H

#include "hooks/jax/host.h"

/* The region's context is its call. */
agent_replay jax_replay;

/* A new array with the same values. `aval` may be NULL for an array of JAX. */
py_object *replay_on_one_device(py_object *value, py_object *aval, enum agent_role role);

#endif
