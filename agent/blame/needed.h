/* Whether an op must take the slow path. These take no lock. */
#ifndef AGENT_BLAME_NEEDED_H
#define AGENT_BLAME_NEEDED_H

#include "agent/blame/lineage.h"
#include "agent/life.h"

static inline bool may_read_stains(const struct agent_op *op) {
  for (uint32_t i = 0; i < op->input_count; i++)
    if (lineage_may_hold(&op->inputs[i].storage))
      return true;
  return false;
}

static inline bool is_unscanned_memory(const struct agent_view *output) {
  return output->flags & (AGENT_VIEW_UNWRITTEN | AGENT_VIEW_RECEIVED) && view_is_float(output);
}

/* What cannot be read may hold whatever went into it: a container, or a device's copy to the CPU,
 * which may not have arrived yet. */
static inline bool is_opaque(const struct agent_op *op, const struct agent_view *output) {
  return output->dtype == DTYPE_CARRIER || (op->is_late && output->device == DEVICE_CPU &&
                                            view_is_float(output) && !is_unscanned_memory(output));
}

static inline bool output_needs_blame(const struct agent_op *op, const struct agent_view *output) {
  if (output->notes.classes || lineage_may_hold(&output->storage))
    return true;
  if (is_opaque(op, output) && may_read_stains(op))
    return true;
  return is_unscanned_memory(output) && settings.scans_all &&
         (output->device == DEVICE_CPU || op->is_late);
}

static inline bool saving_needs_blame(const struct agent_op *op) {
  return op->type.traits & AGENT_OP_SAVES && may_read_stains(op);
}

#endif
