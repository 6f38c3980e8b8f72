/* TFC_VMODULE=dispatch=N and TFC_LOG_DEVICE_PLACEMENT. */
#ifndef AGENT_EVENTS_OP_LOG_H
#define AGENT_EVENTS_OP_LOG_H

#include "agent/api/events.h"

void op_log(const struct agent_op *op, uint64_t duration_ns);

#endif
