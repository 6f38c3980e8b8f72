/* Outputs that need no scan, as their inputs are clean and the op cannot spoil them. */
#ifndef AGENT_TENSOR_BOUNDS_H
#define AGENT_TENSOR_BOUNDS_H

#include "agent/api/events.h"

/* Each returns false, changing nothing, if the output has to be scanned. */
bool bound_selection(const struct agent_op *op, struct agent_view *output);
bool bound_arithmetic(const struct agent_op *op, struct agent_view *output);

/* Arithmetic is trusted only inside an optimizer, where most of the scanning is, and whose values
 * all end in the weights, which are scanned. */
ALWAYS_INLINE bool bound_without_scan(const struct agent_op *op, struct agent_view *output) {
  if (output->flags & AGENT_VIEW_ENTERED)
    return false;
  if (op->type.traits & AGENT_OP_SELECTS)
    return bound_selection(op, output);
  return op->phase == PHASE_OPTIMIZER && op->type.traits & AGENT_OP_ELEMENTWISE &&
         (!output->notes.role || output->notes.role == AGENT_ROLE_OPTIMIZER_STATE) &&
         bound_arithmetic(op, output);
}

#endif
