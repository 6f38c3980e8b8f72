/* What the agent needs to know of each of the runtime's ops. */
#ifndef HOOKS_RUNTIME_OP_TYPES_H
#define HOOKS_RUNTIME_OP_TYPES_H

#include "agent/api/events.h"
#include "tfc_dispatch.h"

void runtime_op_type(const tfc_op_info *op, struct agent_op_type *type);

#endif
