#include "agent/blame/held.h"

#include "agent/base/recording.h"
#include "agent/blame/causes.h"
#include "agent/blame/lineage.h"
#include "agent/blame/origin.h"
#include "agent/blame/outbox.h"

/* Enough for `w.assign(where(is_nan(w), zeros_like(w), w))`. */
#define OPS_TO_CLEAN 8
/* With no backward pass between them, this many forward passes are inference. */
#define PASSES_OF_INFERENCE 3

static const struct rule rules[] = {
    [UNLESS_CLEANED] = {"cleaned-at-once", "the next ops took it out of the state again"},
    [IF_TRAINED_ON] = {"nothing-trained",
                       "it masks what was differentiated, and no weight was updated"},
    [UNLESS_TRAINING] = {"part-of-training",
                         "it was in an output for training, and did not reach the loss"},
};

/* An optimizer does not clean up, and a bad gradient has done its harm even if the weight is reset.
 */
static bool may_be_cleaned(const struct arrival *arrival) {
  return arrival->sink == SINK_STATE && arrival->is_output && !arrival->trail->in_gradients &&
         settings.scans_all && arrival->op->type.family != AGENT_FAMILY_UPDATE &&
         arrival->op->type.family != AGENT_FAMILY_ADAPTIVE_UPDATE;
}

/* Saliency maps and Jacobians differentiate masked scores, and train nothing. A masked score
 * makes a true loss +Inf. */
static bool may_be_masked_target(const struct arrival *arrival) {
  const struct origin *origin = arrival->trail->origin;
  if (!arrival->is_differentiated || arrival->view->notes.classes != VALUE_NEG_INF ||
      arrival->trail->in_loss)
    return false;
  if (blame.progress.last_update_op && blame.progress.last_update_step == blame.now.step)
    return false;
  return origin->is_mask ||
         (origin->op.family == AGENT_FAMILY_LOG && view_elements(arrival->view) > 1);
}

static struct held *find(const struct held *like) {
  for (struct held *held = blame.held.all; held < blame.held.all + blame.held.count; held++)
    if (held->condition == like->condition &&
        held->harm.trail.origin->cause_key == like->harm.trail.origin->cause_key &&
        (like->condition != UNLESS_CLEANED || same_storage(&held->storage, &like->storage)))
      return held;
  return NULL;
}

bool held_takes(const struct arrival *arrival, const struct harm *harm) {
  struct held held = {.harm = *harm, .pass = blame.progress.passes};
  if (harm->trail.origin->finding || cause_root_of(harm->trail.origin))
    return false;
  if (may_be_cleaned(arrival)) {
    held.condition = UNLESS_CLEANED;
    held.storage = arrival->view->storage;
    held.span = view_span(arrival->view);
  } else if (may_be_masked_target(arrival)) {
    held.condition = IF_TRAINED_ON;
  } else if (harm->sink == SINK_OUTPUT && harm->trail.training_op_id) {
    held.condition = UNLESS_TRAINING;
  } else {
    return false;
  }
  if (find(&held) || blame.held.count == MAX_HELD)
    return find(&held) || held.condition != UNLESS_CLEANED;
  origin_retain(harm->trail.origin);
  blame.held.all[blame.held.count] = held;
  blame.held.count++;
  blame.held.cleanups += held.condition == UNLESS_CLEANED;
  return true;
}

enum decision { WAIT, POST, LET_GO };

static enum decision decide(const struct held *held, enum held_event event) {
  const struct moment *then = &held->harm.moment;
  if (held->condition == UNLESS_CLEANED && held->is_cleaned)
    return LET_GO;
  if (held->condition == UNLESS_CLEANED)
    return event == HELD_SINK || event == HELD_RUN_ENDS ||
                   blame.now.op_id >= then->op_id + OPS_TO_CLEAN
               ? POST
               : WAIT;
  if (held->condition == IF_TRAINED_ON) {
    bool has_bad_gradients = blame.values.last_backward.training_op_id > then->op_id;
    return event == HELD_UPDATE || has_bad_gradients ? POST
           : event >= HELD_STEP_ENDS                 ? LET_GO
                                                     : WAIT;
  }
  if (blame.progress.last_backward_op > then->op_id)
    return LET_GO;
  if (blame.progress.passes + 1 >= held->pass + PASSES_OF_INFERENCE && event == HELD_SINK)
    return POST;
  return event != HELD_RUN_ENDS ? WAIT : blame.progress.last_backward_op ? LET_GO : POST;
}

static bool cleans(const struct agent_op *op, const struct agent_view *output,
                   const struct held *held) {
  if (output->flags & AGENT_VIEW_ALIAS)
    return false;
  if (same_storage(&output->storage, &held->storage))
    return !lineage_find(&held->storage, held->span, VALUE_NAN) &&
           !lineage_find(&held->storage, held->span, VALUE_INF);
  for (const struct agent_view *old = op->inputs; old < op->inputs + op->input_count; old++)
    if (same_storage(&old->storage, &held->storage) && is_old_value(old, output))
      return !output->notes.classes;
  return false;
}

void held_note_outputs(const struct agent_op *op) {
  for (struct held *held = blame.held.all; held < blame.held.all + blame.held.count; held++)
    for (uint32_t i = 0; held->condition == UNLESS_CLEANED && i < op->output_count; i++)
      held->is_cleaned |= cleans(op, &op->outputs[i], held);
  held_review(HELD_OP);
}

void held_review(enum held_event event) {
  size_t kept = 0;
  for (struct held *held = blame.held.all; held < blame.held.all + blame.held.count; held++) {
    enum decision decision = decide(held, event);
    if (decision == WAIT) {
      blame.held.all[kept++] = *held;
      continue;
    }
    if (decision == POST)
      outbox_post_harm(&held->harm);
    else
      cause_note_rule(held->harm.trail.origin, &rules[held->condition]);
    blame.held.cleanups -= held->condition == UNLESS_CLEANED;
    origin_release(held->harm.trail.origin);
  }
  blame.held.count = kept;
}
