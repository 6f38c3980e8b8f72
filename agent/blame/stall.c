#include "agent/blame/stall.h"

#include "agent/blame/causes.h"
#include "agent/blame/origin.h"
#include "agent/blame/outbox.h"
#include "agent/blame/state.h"

/* Of the last 32 passes. PyTorch's scaler is below 1 after 17, which is a finding of its own. */
#define DROPPED_FOR_GOOD 20
/* Of the last 64. A scaler that starts from 2**32 needs up to 32 to find its scale. */
#define DROPPED_FOR_OVERFLOW 48
#define DROPPED_IN_A_ROW 5
#define LAST_PASSES_OF_A_RUN 0x1F

/* `passes_since` is how many have begun and ended since the last refusal. */
static void settle_last_refusal(struct stall *stall, uint64_t passes_since) {
  uint64_t trained_at =
      stall->trail.in_gradients ? blame.progress.last_update_op : blame.progress.last_backward_op;
  if (trained_at <= stall->op_id)
    return;
  uint64_t *histories[] = {&stall->dropped, &stall->dropped_for_good};
  for (size_t i = 0; i < ARRAY_LENGTH(histories); i++)
    *histories[i] = !passes_since       ? *histories[i] & ~(uint64_t)1
                    : passes_since < 64 ? *histories[i] << passes_since
                                        : 0;
}

/* A value from another rank may be that rank's overflow. */
static bool lower_scale_may_cure(const struct trail *trail) {
  const struct origin *origin = trail->origin;
  return origin->type == ORIGIN_RECEIVED || origin->op.traits & AGENT_OP_SCALES_LOSS ||
         (origin->phase >= PHASE_BACKWARD && blame.is_overflow(origin));
}

static void post(const struct stall *stall) {
  outbox_post_harm(&(struct harm){.trail = stall->trail, .sink = SINK_STALL, .moment = blame.now});
}

void stall_note_refusal(const struct trail *trail, bool is_tested) {
  struct stall *stall = &blame.values.stall;
  uint64_t pass = blame.progress.passes;
  /* Until a backward pass has run, the op that seems to start each pass may never run again. */
  bool is_new_pass = pass != stall->pass || (!blame.progress.last_backward_op && pass <= 1);
  if (trail->training_op_id <= stall->op_id || !is_new_pass)
    return;
  if (stall->trail.origin)
    settle_last_refusal(stall, pass > stall->pass ? pass - stall->pass - 1 : 0);
  bool may_be_cured = lower_scale_may_cure(trail);
  bool is_being_cured =
      may_be_cured && stall->scale_fell_pass && stall->scale_fell_pass >= stall->pass;
  stall->dropped = stall->dropped << 1 | !is_being_cured;
  stall->dropped_for_good = stall->dropped_for_good << 1 | !may_be_cured;
  trail_assign(&stall->trail, trail);
  stall->op_id = blame.now.op_id;
  stall->pass = pass;
  stall->was_tested = is_tested;
  if (may_be_cured ? __builtin_popcountll(stall->dropped) >= DROPPED_FOR_OVERFLOW
                   : __builtin_popcount((uint32_t)stall->dropped_for_good) >= DROPPED_FOR_GOOD)
    post(stall);
}

void stall_note_loss_scale(double scale) {
  struct stall *stall = &blame.values.stall;
  if (scale < stall->scale)
    stall->scale_fell_pass = blame.progress.passes;
  stall->scale = scale;
}

void stall_note_count(double dropped_in_a_row) {
  const struct trail *carried = &blame.values.last_backward;
  if (!carried->origin || dropped_in_a_row < 1)
    return;
  cause_mark_escaped(carried->origin);
  if (dropped_in_a_row >= (lower_scale_may_cure(carried) ? DROPPED_FOR_OVERFLOW : DROPPED_IN_A_ROW))
    outbox_post_harm(&(struct harm){.trail = *carried, .sink = SINK_STALL, .moment = blame.now});
}

void stall_run_ends(void) {
  struct stall *stall = &blame.values.stall;
  if (!stall->trail.origin || !(stall->was_tested || stall->trail.in_gradients))
    return;
  settle_last_refusal(stall, blame.progress.passes - stall->pass);
  if ((stall->dropped_for_good & LAST_PASSES_OF_A_RUN) == LAST_PASSES_OF_A_RUN)
    post(stall);
}
