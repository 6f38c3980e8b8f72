#include "agent/blame/pending.h"

#include "agent/base/recording.h"
#include "agent/blame/origin.h"
#include "agent/blame/outbox.h"
#include "agent/blame/state.h"

static bool must_wait(const struct agent_op *op, const struct harm *harm) {
  const struct origin *origin = harm->trail.origin;
  return harm->sink == SINK_STATE && op->type.traits & AGENT_OP_UNORDERED &&
         settings.check_mode == CHECK_REPORT && !origin->finding &&
         origin->phase >= PHASE_BACKWARD && origin->step == blame.now.step;
}

/* Returns false if there is no room. */
static bool keep(const struct harm *harm) {
  size_t count = blame.pending.count;
  for (size_t i = 0; i < count; i++)
    if (blame.pending.all[i].trail.origin == harm->trail.origin)
      return true;
  if (count == MAX_PENDING)
    return false;
  origin_retain(harm->trail.origin);
  blame.pending.all[count] = *harm;
  blame.pending.count++;
  return true;
}

void pending_post(const struct agent_op *op, const struct harm *harm) {
  if (must_wait(op, harm) && keep(harm))
    return;
  bool may_be_their_cause = harm->trail.origin->phase < PHASE_BACKWARD &&
                            blame.pending.all[0].moment.step == blame.now.step;
  if (!may_be_their_cause)
    pending_post_all();
  outbox_post_harm(harm);
  if (harm->sink == SINK_LOSS)
    pending_post_all();
}

void pending_post_all(void) {
  for (size_t i = 0; i < blame.pending.count; i++) {
    outbox_post_harm(&blame.pending.all[i]);
    origin_release(blame.pending.all[i].trail.origin);
  }
  blame.pending.count = 0;
}
