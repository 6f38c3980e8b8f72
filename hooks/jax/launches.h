/* Sees each call of a jitted function or of an executable that was compiled ahead of time. */
#ifndef HOOKS_JAX_LAUNCHES_H
#define HOOKS_JAX_LAUNCHES_H

#include "hooks/kit/patches.h"

/* Must be in place before JAX makes its first jitted function. */
extern struct patch launches_factory_patch;
/* Applies the other patches. Returns the name of one that is missing, or NULL. */
const char *launches_patch(void);

#endif
