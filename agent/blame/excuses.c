#include "agent/blame/excuses.h"

#include "agent/blame/causes.h"
#include "agent/blame/lineage.h"
#include "agent/blame/roots.h"
#include "agent/tensor/storages.h"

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
  const struct origin *origin = arrival->trail->origin;
  bool is_own_inf = origin->op_id == op->id && origin->kind != VALUE_NAN;
  return arrival->is_output && origin->is_mask &&
         (op->type.traits & AGENT_OP_SELECTS || (is_own_inf && op->phase != PHASE_OPTIMIZER));
}

/* As a table of log-probabilities holds for a class that was never seen. */
static bool stores_log_of_zero(const struct arrival *arrival) {
  const struct origin *origin = arrival->trail->origin;
  bool is_assigned =
      arrival->is_output ? arrival->op->type.traits & AGENT_OP_SELECTS : arrival->is_stored;
  return is_assigned && arrival->view->notes.classes == VALUE_NEG_INF &&
         origin->op.family == AGENT_FAMILY_LOG && !arrival->trail->in_gradients;
}

/* A checkpoint or a new buffer holds masks, metrics and room to spare, beside what was learnt. */
static bool is_saved_on_purpose(const struct arrival *arrival) {
  const struct origin *origin = arrival->trail->origin;
  return arrival->is_stored && !arrival->is_output &&
         (origin->is_mask || origin->type == ORIGIN_UNWRITTEN || arrival->trail->in_metric);
}

/* The loss is a float16 number times a large constant, and nothing else. */
static bool is_scaled_by_hand(const struct arrival *arrival) {
  enum { LEAST_SCALE = 64 };
  const struct origin *origin = arrival->trail->origin;
  const struct evidence *evidence = origin->evidence;
  if (origin->op.family != AGENT_FAMILY_MUL || origin->type != ORIGIN_BIRTH || origin->from_mask ||
      !evidence || arrival->trail->hop_count || evidence->output.facts.dtype != DTYPE_F16 ||
      view_elements(arrival->view) != 1)
    return false;
  if (evidence->scalar_count)
    return evidence->scalars[0] >= LEAST_SCALE;
  const struct operand_facts *first = &evidence->inputs[0].facts,
                             *second = &evidence->inputs[1].facts;
  return evidence->input_count == 2 && first->has_element && second->has_element &&
         first->value != second->value;
}

/* Attention masks and the scores of dead beams overflow downward, by design. */
static bool is_mask_in_output(const struct arrival *arrival) {
  const struct origin *origin = arrival->trail->origin;
  if (origin->is_mask || origin->kind == VALUE_NAN || arrival->view->notes.classes & VALUE_NAN)
    return origin->is_mask;
  return origin->type != ORIGIN_BIRTH ||
         (origin->kind == VALUE_NEG_INF && origin->op.family != AGENT_FAMILY_MATMUL);
}

static bool is_from_scaling(const struct arrival *arrival) {
  return arrival->trail->origin->op.traits & AGENT_OP_SCALES_LOSS;
}

static bool is_penalty_on_scaled_gradients(const struct arrival *arrival) {
  return arrival->op->type.traits & AGENT_OP_SCALES_LOSS &&
         arrival->trail->origin->phase == PHASE_BACKWARD;
}

static bool passed_through_library(const struct arrival *arrival) {
  const struct origin *origin = arrival->trail->origin;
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
    {{"stored-log-zero", "it is the log of 0, which was put in the state as a mask"},
     SINK_STATE,
     stores_log_of_zero},
    {{"saved-on-purpose", "it is a mask, a metric or unused memory that was stored with the state"},
     SINK_STATE,
     is_saved_on_purpose},
    {{"mask-in-output", "it acts as a mask in the model's output"}, SINK_OUTPUT, is_mask_in_output},
    {{"scaled-by-hand",
      "only the last product of a float16 loss overflowed, as under a loss scale"},
     SINK_LOSS,
     is_scaled_by_hand},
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
      cause_note_rule(arrival->trail->origin, &row->rule);
      return true;
    }
  }
  return false;
}
