/* The ops that Grappler chains into one kernel, for replaying one element through them. */
#ifndef HOOKS_TENSORFLOW_GRAPH_UNARY_MATH_H
#define HOOKS_TENSORFLOW_GRAPH_UNARY_MATH_H

#include "common/base/kinds.h"

/* Finds the maths library that TensorFlow has loaded. Not for use under the agent's lock. */
void unary_math_bind(void);

/* Replaces `value` with about what the op gives in this type. False if the op is unknown. */
bool unary_math_apply(const char *op, enum dtype dtype, double *value);

#endif
