/* The first stage of the pipeline: which tensors of an op must be scanned. It is the same for every
 * back end, and takes no lock. */
#ifndef AGENT_EVENTS_PLAN_H
#define AGENT_EVENTS_PLAN_H

#include "agent/blame/lineage.h"
#include "agent/device/backend.h"
#include "agent/device/history.h"
#include "agent/tensor/bounds.h"
#include "agent/tensor/roles.h"
#include "agent/tensor/storages.h"

/* Starts the notes of a view that existed before the op, from what is known of its storage. */
ALWAYS_INLINE void plan_recall(struct agent_view *view) {
  struct storage_facts facts = storages_get(&view->storage);
  bool is_same_type = facts.dtype == view->dtype;
  enum knowledge knowledge = is_same_type ? facts.knowledge : KNOWN_NOTHING;
  view->notes = (struct agent_view_notes){
      .producer = facts.producer,
      .producer_name = facts.producer_name,
      .producer_site = facts.producer_site,
      .absmax = facts.absmax,
      .producer_slot = facts.producer_slot,
      .batch = facts.batch,
      .knowledge = knowledge < KNOWN_BOUND ? knowledge : KNOWN_BOUND,
      .flags = is_same_type ? facts.flags
                            : facts.flags & ~(STORAGE_PENDING | STORAGE_DERIVED | STORAGE_MODERATE),
  };
}

void plan_report_unreadable(const struct agent_view *view);

ALWAYS_INLINE bool plan_can_scan(const struct agent_view *view) {
  if (!view_is_float(view))
    return false;
  if (view->device != DEVICE_OTHER && view->rank <= MAX_RANK && view->data)
    return true;
  plan_report_unreadable(view);
  return false;
}

/* For a floating-point input that is not known to be clean. */
bool plan_scans_input(const struct agent_op *op, const struct agent_view *input);

/* Where bad values are routine, as in a mask, a scan tells which of them an op has passed on. */
ALWAYS_INLINE bool plan_may_derive(const struct agent_op *op, const struct agent_view *output) {
  return op->reads_late && op->type.traits & AGENT_OP_SELECTS && device_is_late(output->device) &&
         !output_is_sink(output) && settings.check_mode != CHECK_STRICT &&
         !(op->type.traits & AGENT_OP_USES_VALUES) && !history_has_bad_input(op);
}

/* Before the inputs of an op that SCATTERS are examined: whether to try to spare its table a scan.
 */
bool plan_may_spare_table(const struct agent_op *op);

/* For an output that the op wrote. If it need not be scanned, its notes say what is known. */
ALWAYS_INLINE bool plan_scans_output(const struct agent_op *op, struct agent_view *output) {
  bool is_wanted =
      settings.scans_all || (output_is_sink(output) && settings.check_mode != CHECK_OFF);
  if (!is_wanted || !plan_can_scan(output) ||
      output->flags & (AGENT_VIEW_UNWRITTEN | AGENT_VIEW_RECEIVED))
    return false;
  const struct agent_view_notes *first = &op->outputs[0].notes;
  if (!(output->flags & AGENT_VIEW_FOLLOWS_FIRST && first->knowledge && !first->classes))
    return !bound_without_scan(op, output, plan_may_derive(op, output));
  output->notes.knowledge = KNOWN_FINITE;
  return false;
}

/* Retains an input that the op might reuse, if it may have to explain a fault. Otherwise the input
 * becomes MUTABLE. */
void plan_reusable_input(struct agent_op *op, struct agent_view *input);
/* Retains state that is non-finite already, so that old faults can be told from new by element. */
void plan_bad_state(struct agent_op *op, struct agent_view *input);
void plan_release_inputs(const struct agent_op *op);

#endif
