#include "agent/blame/held.h"

#include "agent/blame/findings.h"
#include "agent/life.h"

#define MAX_HELD 16

static struct {
  struct trail trail;
  agent_name sink_name;
  struct moment moment;
} held[MAX_HELD];
static _Atomic size_t held_count;

bool held_any(void) {
  return atomic_load_explicit(&held_count, memory_order_relaxed);
}

bool held_take(const struct agent_op *op, const struct trail *trail, agent_name sink_name) {
  const struct origin *origin = trail->origin;
  if (!(op->type.traits & AGENT_OP_UNORDERED) || settings.check_mode != CHECK_REPORT ||
      origin->finding || origin->phase < PHASE_BACKWARD || origin->step != blame_moment.step)
    return false;
  size_t count = held_count;
  for (size_t i = 0; i < count; i++)
    if (held[i].trail.origin == origin)
      return true;
  if (count == MAX_HELD)
    return false;
  origin_retain(trail->origin);
  held[count].trail = *trail;
  held[count].sink_name = sink_name;
  held[count].moment = blame_moment;
  held_count++;
  return true;
}

bool held_may_follow(const struct origin *origin) {
  return origin->phase < PHASE_BACKWARD && held[0].moment.step == blame_moment.step;
}

void held_release(void) {
  struct moment now = blame_moment;
  for (size_t i = 0; i < held_count; i++) {
    blame_moment = held[i].moment;
    findings_reach(&held[i].trail, SINK_STATE, held[i].sink_name);
    origin_release(held[i].trail.origin);
  }
  held_count = 0;
  blame_moment = now;
}

void held_abandon_all(void) {
  held_count = 0;
}
