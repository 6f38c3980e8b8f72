#include "agent/blame/roots.h"

#include "agent/blame/causes.h"
#include "agent/blame/outbox.h"
#include "agent/blame/outcomes.h"
#include "agent/blame/precedence.h"
#include "agent/blame/state.h"

/* A loose TFC_FILTER must leave room for the rest. */
#define MAX_FILTER_FINDINGS 20

uint32_t roots_find_cause_of(const struct origin *origin, bool is_overflow) {
  for (uint32_t i = blame.roots.retired; i < blame.roots.count; i++)
    if (precedence_follows(origin, is_overflow, &blame.roots.all[i]))
      return i + 1;
  return 0;
}

static uint32_t last_match_if_too_many(void) {
  for (uint32_t i = 0, matches = 0; i < blame.roots.count; i++)
    if (blame.roots.all[i].first_sink == SINK_FILTER && ++matches == MAX_FILTER_FINDINGS)
      return i + 1;
  return 0;
}

uint32_t roots_find(const struct harm *harm, bool is_overflow) {
  const struct origin *origin = harm->trail.origin;
  if (origin->finding > blame.roots.inherited + blame.roots.retired)
    return origin->finding - blame.roots.inherited;
  uint32_t number = cause_root_of(origin);
  if (!number && harm->sink != SINK_STRICT)
    number = roots_find_cause_of(origin, is_overflow);
  if (!number && harm->sink == SINK_FILTER)
    number = last_match_if_too_many();
  /* With only sinks scanned, nothing tells one cause from another. */
  if (!number && origin->type == ORIGIN_UNKNOWN)
    number = blame.roots.count;
  if (!number && blame.roots.count == MAX_FINDINGS) {
    outbox_post_limit(LIMIT_FINDINGS);
    number = MAX_FINDINGS;
  }
  return number;
}

void roots_add(const struct harm *harm, bool is_overflow) {
  blame.roots.all[blame.roots.count] = (struct root){
      .is_overflow = is_overflow, .first_sink = harm->sink, .outcome = outcome_of_harm(harm)};
  blame.roots.count++;
}

void roots_attach(const struct harm *harm, uint32_t number) {
  struct origin *origin = harm->trail.origin;
  origin->finding = number + blame.roots.inherited;
  cause_join_finding(origin->cause_key, number);
  for (int i = 0; i < ORIGIN_MAX_RIVALS && origin->rivals[i]; i++)
    cause_join_finding(origin->rivals[i], number);

  struct root *root = &blame.roots.all[number - 1];
  outcomes_note_harm(root, harm);
  if (harm->moment.step > root->last_step)
    root->last_step = harm->moment.step;
  if (harm->sink == SINK_LOSS) {
    root->loss_step = harm->moment.step;
    root->reached_loss = true;
  }
  if ((harm->sink == SINK_STATE || harm->sink == SINK_RESULT) && !root->state_op_id)
    root->state_op_id = harm->moment.op_id;
}
