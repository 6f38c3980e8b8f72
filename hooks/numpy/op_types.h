/* What NumPy's functions compute. */
#ifndef HOOKS_NUMPY_OP_TYPES_H
#define HOOKS_NUMPY_OP_TYPES_H

#include "agent/api/op_types.h"
#include "hooks/kit/api.h"

/* For a call of `self` if `name` is NULL. Sets `operand_count` if only that many of the arguments
 * are read. Needs the GIL, and leaves temporaries. */
struct agent_op_type numpy_op_type(const char *name, py_object *self, size_t *operand_count);

#endif
