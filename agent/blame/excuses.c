#include "agent/blame/excuses.h"

#include "agent/blame/causes.h"
#include "agent/blame/lineage.h"
#include "agent/blame/roots.h"
#include "agent/tensor/storages.h"

static bool is_old_value(const struct agent_view *input, const struct agent_view *output) {
  bool in_place = same_storage(&input->storage, &output->storage) && input->data == output->data;
  return input->flags & AGENT_VIEW_MUTABLE &&
         (in_place || (input->handle && input->handle == output->handle));
}

/* The old value was either scanned before the op, or has an exact count from its last write. */
static bool adds_no_bad_element(const struct arrival *arrival) {
  const struct agent_op *op = arrival->op;
  const struct agent_view *output = arrival->view;
  for (const struct agent_view *old = op->inputs;
       arrival->is_output && old < op->inputs + op->input_count; old++) {
    if (!is_old_value(old, output))
      continue;
    unsigned classes = old->notes.classes;
    uint64_t count = old->notes.bad_count;
    if (!(old->notes.flags & VIEW_SCANNED))
      count = op->is_late ? lineage_exact_count(old, &classes) : 0;
    return output->notes.bad_count <= count && !(output->notes.classes & ~classes);
  }
  return false;
}

/* As when a running maximum is reset. So does `blocked[i] -= inf`, unless an optimizer does it. */
static bool stores_a_mask(const struct arrival *arrival) {
  const struct agent_op *op = arrival->op;
  const struct origin *origin = arrival->origin;
  bool is_own_inf = origin->op_id == op->id && origin->kind != VALUE_NAN;
  return arrival->is_output && origin->is_mask &&
         (op->type.traits & AGENT_OP_SELECTS || (is_own_inf && op->phase != PHASE_OPTIMIZER));
}

static bool is_from_scaling(const struct arrival *arrival) {
  return arrival->origin->op.traits & AGENT_OP_SCALES_LOSS;
}

static bool is_penalty_on_scaled_gradients(const struct arrival *arrival) {
  return arrival->op->type.traits & AGENT_OP_SCALES_LOSS &&
         arrival->origin->phase == PHASE_BACKWARD;
}

static bool passed_through_library(const struct arrival *arrival) {
  const struct origin *origin = arrival->origin;
  return arrival->view->flags & AGENT_VIEW_IF_BORN && origin->type != ORIGIN_BIRTH &&
         origin->type != ORIGIN_UNKNOWN && !roots_find_cause_of(origin, false);
}

static const struct excuse {
  struct rule rule;
  enum sink sink;
  bool (*holds)(const struct arrival *arrival);
} table[] = {
    {{"no-new-bad-element", "the update left no more bad elements in the state than it had"},
     SINK_STATE,
     adds_no_bad_element},
    {{"stored-mask", "it is a mask that was put in the state on purpose"},
     SINK_STATE,
     stores_a_mask},
    {{"scaled-loss", "only the scaled loss overflowed, so the loss scaler skips the step"},
     SINK_LOSS,
     is_from_scaling},
    {{"scaled-penalty", "it came from scaled gradients, so the loss scaler skips the step"},
     SINK_LOSS,
     is_penalty_on_scaled_gradients},
    {{"passed-through", "the library call was given it, and did not make it"},
     SINK_RESULT,
     passed_through_library},
};

bool arrival_is_excused(const struct arrival *arrival) {
  for (const struct excuse *row = table; row < table + ARRAY_LENGTH(table); row++) {
    if (row->sink == arrival->sink && row->holds(arrival)) {
      cause_note_rule(arrival->origin, &row->rule);
      return true;
    }
  }
  return false;
}
