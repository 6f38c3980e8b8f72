/* Sees the loss and the weights that jax.grad is given, and the arrays that the program reads. */
#ifndef HOOKS_JAX_SINKS_H
#define HOOKS_JAX_SINKS_H

#include "hooks/jax/host.h"

/* Returns a name that JAX lacks, or NULL. */
const char *sinks_patch(void);

#endif
