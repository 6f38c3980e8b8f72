/* Turns tf.profiler.experimental.Trace blocks into scopes, whether or not a profiler runs. */
#ifndef HOOKS_TENSORFLOW_PYTHON_PROFILER_H
#define HOOKS_TENSORFLOW_PYTHON_PROFILER_H

#include <stdbool.h>

/* Returns true once every patch is in place. */
bool profiler_patch(void);

#endif
