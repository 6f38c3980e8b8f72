#include "agent/events/plan.h"

#include "agent/blame/types.h"

/* Up to this size, it costs little to stop an op from writing its result over its input. */
#define MOST_BYTES_RETAINED (64 << 10)

__attribute__((cold)) void plan_report_unreadable(const struct agent_view *view) {
  if (view->device == DEVICE_OTHER)
    agent_blind("tensors on other devices", "run on the CPU to have them checked");
  else if (view->rank > MAX_RANK)
    agent_unwatched("tensors of more than 16 dimensions", "reshape them to have them checked");
}

/* With only sinks scanned, an input matters only as the old value of state that was bad before. */
static bool may_be_bad_state(const struct agent_view *input) {
  if (!device_is_late(input->device))
    return lineage_may_hold(&input->storage);
  return settings.check_mode != CHECK_OFF && !view_is_whole(input) && role_in_op(input);
}

/* An input needs a look if it cannot have one afterwards, as the op overwrites it or sends it away,
 * or if nothing has seen it before. A part of an unseen storage waits, since a scan of it would
 * prove nothing lasting. */
bool plan_scans_input(const struct agent_op *op, const struct agent_view *input) {
  bool is_mutable = input->flags & AGENT_VIEW_MUTABLE,
       is_unseen = !(input->notes.flags & STORAGE_KNOWN);
  bool is_wanted =
      settings.scans_all
          ? is_mutable || op->collective.kind || op->type.traits & AGENT_OP_USES_VALUES ||
                (is_unseen && view_is_whole(input) &&
                 !(op->type.traits & AGENT_OP_MAY_ALIAS && device_is_late(input->device)))
          : is_mutable && may_be_bad_state(input);
  if (!is_wanted || op->type.traits & AGENT_OP_IGNORES_VALUES ||
      (input->flags & AGENT_VIEW_SAVED && !is_mutable))
    return false;
  /* A gather may be offered a large table to reuse, and takes a few rows of it. */
  if (input->flags & AGENT_VIEW_REUSABLE && op->type.traits & AGENT_OP_SELECTS &&
      !(op->type.traits & (AGENT_OP_ELEMENTWISE | AGENT_OP_USES_VALUES)) && !is_unseen &&
      input->storage.bytes >= LEAST_TABLE_BYTES)
    return false;
  /* Lineage will have the answer of the earlier scan, exactly, by the time this op is judged. */
  if (input->notes.flags & STORAGE_PENDING && view_is_whole(input))
    return false;
  return plan_can_scan(input);
}

/* State that is bad already must be scanned, or its update would be no finding. */
bool plan_may_spare_table(const struct agent_op *op) {
  struct agent_view *table = op->inputs;
  if (!op->input_count || !settings.scans_all || device_is_late(table->device) ||
      !(table->flags & AGENT_VIEW_MUTABLE) || view_bytes(table) < LEAST_TABLE_BYTES)
    return false;
  plan_recall(table);
  return table->notes.knowledge || (table->notes.flags & STORAGE_KNOWN &&
                                    lineage_may_hold(&table->storage) && !role_in_op(table));
}

static bool retain(struct agent_op *op, struct agent_view *input) {
  if (!op->host->retain || input->notes.flags & VIEW_RETAINED || !op->host->retain(op, input))
    return false;
  input->notes.flags |= VIEW_RETAINED;
  return op->has_retained = true;
}

static bool is_worth_keeping(const struct agent_op *op, const struct agent_view *input) {
  bool can_fault = op->type.family != AGENT_FAMILY_OTHER || op->forward.name;
  return settings.scans_all && view_is_float(input) &&
         (op->type.traits & AGENT_OP_NEEDS_INPUTS ||
          (can_fault && input->storage.bytes <= MOST_BYTES_RETAINED));
}

void plan_reusable_input(struct agent_op *op, struct agent_view *input) {
  if (!is_worth_keeping(op, input) || !retain(op, input))
    input->flags |= AGENT_VIEW_MUTABLE;
}

void plan_bad_state(struct agent_op *op, struct agent_view *input) {
  if (input->flags & AGENT_VIEW_MUTABLE && input->role)
    retain(op, input);
}

void plan_release_inputs(const struct agent_op *op) {
  for (const struct agent_view *input = op->inputs; input < op->inputs + op->input_count; input++)
    if (input->notes.flags & VIEW_RETAINED)
      op->host->release(op, input);
}
