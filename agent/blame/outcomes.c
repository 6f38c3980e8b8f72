#include "agent/blame/outcomes.h"

#include "agent/base/recording.h"
#include "agent/blame/state.h"

static bool awaits_update(const struct harm *harm) {
  return harm->sink == SINK_STATE ||
         (harm->sink == SINK_LOSS && (harm->is_differentiated || harm->trail.training_op_id));
}

static agent_name name_of_bad_state(const struct harm *harm) {
  return harm->is_stored ? harm->sink_name : harm->trail.state_name;
}

struct outcome outcome_of_harm(const struct harm *harm) {
  if (harm->is_stored)
    return (struct outcome){OUTCOME_POISONED, harm->moment.step,
                            agent_text_of(name_of_bad_state(harm))};
  if (harm->trail.in_state)
    return (struct outcome){OUTCOME_POISONED, harm->trail.origin->step,
                            agent_text_of(name_of_bad_state(harm))};
  if (harm->sink == SINK_STALL || harm->sink == SINK_LOSS_SCALE)
    return (struct outcome){.kind = OUTCOME_SKIPPED};
  bool ends_here = harm->sink == SINK_OUTPUT || harm->sink == SINK_ERROR ||
                   harm->sink == SINK_SHOWN || (harm->sink == SINK_LOSS && !awaits_update(harm));
  return (struct outcome){.kind = ends_here ? OUTCOME_CLEAN : OUTCOME_UNKNOWN};
}

static void mark_as_new(struct root *root) {
  root->has_new_outcome = true;
  blame.outbox.has_news = true;
}

static void worsen(struct root *root, struct outcome outcome) {
  if (outcome.kind <= root->outcome.kind)
    return;
  root->outcome = outcome;
  mark_as_new(root);
}

void outcomes_note_harm(struct root *root, const struct harm *harm) {
  worsen(root, outcome_of_harm(harm));
  uint64_t origin_id = harm->trail.origin->op_id + 1;
  /* A loss that is printed after its update does not wait for another. */
  bool is_read_again = harm->sink == SINK_LOSS && !harm->is_differentiated &&
                       root->differentiated_origin == origin_id;
  if (harm->is_differentiated)
    root->differentiated_origin = origin_id;
  if (harm->sink == SINK_STALL && root->first_sink == SINK_LOSS && !root->differentiated_origin &&
      !root->has_stalled && root->outcome.kind != OUTCOME_POISONED) {
    root->has_stalled = true;
    mark_as_new(root);
  }
  if (awaits_update(harm) && !is_read_again && root->outcome.kind < OUTCOME_SKIPPED &&
      !root->awaited_since.op_id) {
    root->awaited_since = harm->moment;
    blame.roots.awaits_outcome = true;
  }
}

static enum outcome_kind outcome_without_poison(const struct root *root, bool has_run_ended) {
  const struct moment *since = &root->awaited_since;
  bool has_updated =
      blame.progress.last_update_op && blame.progress.last_update_step >= since->step;
  if (has_run_ended && !has_updated &&
      (settings.check_mode != CHECK_REPORT || !blame.progress.last_update_op))
    return OUTCOME_CLEAN;
  bool had_bad_gradients =
      blame.values.last_backward.origin && blame.values.last_backward_step >= since->step;
  return had_bad_gradients || !has_updated || !root->differentiated_origin ? OUTCOME_SKIPPED
                                                                           : OUTCOME_CLEAN;
}

void outcomes_settle(bool has_run_ended) {
  for (struct root *root = blame.roots.all; root < blame.roots.all + blame.roots.count; root++) {
    if (root->awaited_since.op_id)
      worsen(root, (struct outcome){.kind = outcome_without_poison(root, has_run_ended)});
    root->awaited_since.op_id = 0;
  }
  blame.roots.awaits_outcome = false;
}
