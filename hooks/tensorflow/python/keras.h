/* Which Keras layer this thread is in, and where the user made it. */
#ifndef HOOKS_TENSORFLOW_PYTHON_KERAS_H
#define HOOKS_TENSORFLOW_PYTHON_KERAS_H

#include "agent/api/events.h"
#include "hooks/kit/frames.h"

/* Returns true once every patch is in place. */
bool keras_patch(void);

/* These need no GIL. */

/* The path of layer, loss or optimizer names, such as "sequential/dense". 0 outside Keras. */
agent_name keras_scope(void);
/* The line that constructed the innermost running layer, or NULL. */
const struct agent_frame *keras_layer_line(struct python_frame innermost);

#endif
