/* Ties each backward op to its forward op, and finds the loss, for tapes and for tf.gradients. */
#ifndef HOOKS_TENSORFLOW_PYTHON_GRADIENTS_H
#define HOOKS_TENSORFLOW_PYTHON_GRADIENTS_H

#include <stdbool.h>

/* Returns true once every patch is in place. */
bool gradients_patch(void);

#endif
