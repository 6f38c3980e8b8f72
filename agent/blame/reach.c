#include "agent/blame/reach.h"

#include "agent/blame/held.h"
#include "agent/blame/pending.h"
#include "agent/tensor/roles.h"

bool reach(struct arrival arrival) {
  if (!arrival.trail || !arrival.trail->origin || arrival.op->region == REGION_INSIDE ||
      arrival_is_excused(&arrival))
    return false;
  if (!arrival.name && arrival.sink == SINK_STATE)
    arrival.name = name_of_tensor(arrival.op, arrival.view);
  struct harm harm = {NULL,
                      *arrival.trail,
                      arrival.sink,
                      arrival.name,
                      blame.now,
                      arrival.is_stored,
                      arrival.is_differentiated};
  if (held_takes(&arrival, &harm))
    return false;
  held_review(HELD_SINK);
  pending_post(arrival.op, &harm);
  return true;
}
