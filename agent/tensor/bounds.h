/* Outputs that need no scan, as their inputs are clean and the op cannot spoil them. */
#ifndef AGENT_TENSOR_BOUNDS_H
#define AGENT_TENSOR_BOUNDS_H

#include "agent/api/events.h"

/* Each returns false, changing nothing, if the output has to be scanned. */
bool bound_selection(const struct agent_op *op, struct agent_view *output, bool may_derive);
bool bound_scatter(const struct agent_op *op, struct agent_view *output);
bool bound_arithmetic(const struct agent_op *op, struct agent_view *output);

/* Whether it is known to be below 2^40, so that its square is far from overflowing float32. */
static inline bool view_is_moderate(const struct agent_view *view) {
  return view->notes.knowledge >= KNOWN_BOUND && !view->notes.classes &&
         view->notes.absmax < (127U + 40) << 23;
}

/* Before an op that SCATTERS: whether it can put no bad value in its table. */
bool bound_scatter_is_safe(const struct agent_op *op);

/* Arithmetic is trusted only inside an optimizer, where most of the scanning is, and whose values
 * all end in the weights, which are scanned. */
ALWAYS_INLINE bool bound_without_scan(const struct agent_op *op, struct agent_view *output,
                                      bool may_derive) {
  if (output->flags & AGENT_VIEW_ENTERED)
    return false;
  if (op->type.traits & AGENT_OP_SCATTERS)
    return bound_scatter(op, output);
  if (op->type.traits & AGENT_OP_SELECTS)
    return bound_selection(op, output, may_derive);
  return op->phase == PHASE_OPTIMIZER && op->type.traits & AGENT_OP_ELEMENTWISE &&
         (!output->notes.role || output->notes.role == AGENT_ROLE_OPTIMIZER_STATE) &&
         bound_arithmetic(op, output);
}

#endif
