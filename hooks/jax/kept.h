/* Keeps a call's arguments for a replay. A donated one is gone once the call runs. It is copied
 * now and then, and in between only noted as a result of the call before, to be computed again. */
#ifndef HOOKS_JAX_KEPT_H
#define HOOKS_JAX_KEPT_H

#include "hooks/jax/calls.h"

/* Before the call runs. Fills `kept` with each argument, or with a 1-tuple of its result's place.
 * Calls up to `last_checked` need their arguments no more, unless their program donates. */
void kept_take(struct call *call, uint64_t last_checked);
/* A list of the call's arguments as they were. */
py_object *kept_arguments(const struct call *call);

#endif
