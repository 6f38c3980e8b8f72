/* What the agent needs to know of each of the runtime's ops. */
#ifndef HOOKS_RUNTIME_OP_TYPES_H
#define HOOKS_RUNTIME_OP_TYPES_H

#include "agent/events.h"
#include "tfc_dispatch.h"

/* All zero for NULL. */
struct agent_op_type runtime_op_type(const tfc_op_info *op);

#endif
