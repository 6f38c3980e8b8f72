/* XLA's stateless random ops give other numbers than the CPU's kernels. */
#ifndef HOOKS_TENSORFLOW_XLA_DRAWS_H
#define HOOKS_TENSORFLOW_XLA_DRAWS_H

#include "hooks/tensorflow/runtime/kernels.h"

/* After a kernel of an unfused replay has run: if it is such an op, gives it XLA's numbers. */
void draws_repeat(const struct kernel *kernel, tf_context *context);
/* Whether that has failed since the last call. */
bool draws_take_failure(void);

#endif
