/* Whether an op must take the slow path. These take no lock. */
#ifndef AGENT_BLAME_NEEDED_H
#define AGENT_BLAME_NEEDED_H

#include "agent/base/recording.h"
#include "agent/blame/lineage.h"
#include "agent/tensor/storages.h"

static inline bool is_unscanned_memory(const struct agent_view *output) {
  return output->flags & (AGENT_VIEW_UNWRITTEN | AGENT_VIEW_RECEIVED) && view_is_float(output);
}

/* What cannot be read may hold whatever went into it: a container, or a device's copy to the CPU,
 * which may not have arrived yet. */
static inline bool is_opaque(const struct agent_op *op, const struct agent_view *output) {
  return output->dtype == DTYPE_CONTAINER ||
         (op->is_late && output->device == DEVICE_CPU && !device_is_late(DEVICE_CPU) &&
          view_is_float(output) && !is_unscanned_memory(output));
}

static inline bool output_needs_blame(const struct agent_op *op, const struct agent_view *output) {
  if (output->notes.classes || lineage_may_hold(&output->storage))
    return true;
  if ((output->notes.flags & VIEW_DERIVED || is_opaque(op, output)) && lineage_may_hold_input(op))
    return true;
  return is_unscanned_memory(output) && settings.scans_all &&
         (output->device == DEVICE_CPU || op->is_late);
}

static inline void progress_note_op(const struct agent_op *op, bool is_update) {
  if (op->type.traits & AGENT_OP_STARTS_PASS)
    blame.progress.passes++;
  if (op->phase == PHASE_BACKWARD)
    atomic_store_explicit(&blame.progress.last_backward_op, op->id, memory_order_relaxed);
  if (is_update) {
    atomic_store_explicit(&blame.progress.last_update_op, op->id, memory_order_relaxed);
    atomic_store_explicit(&blame.progress.last_update_step, op->step, memory_order_relaxed);
  }
}

/* Whether the op's inputs matter beyond its outputs: to a backward op, a rank or the program. */
static inline bool inputs_need_blame(const struct agent_op *op) {
  return (op->type.traits & (AGENT_OP_SAVES | AGENT_OP_USES_VALUES) || op->collective.kind) &&
         lineage_may_hold_input(op);
}

#endif
