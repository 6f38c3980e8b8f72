#include "hooks/tensorflow/python/origins.h"

#include "hooks/tensorflow/python/keras.h"

static AGENT_THREAD_LOCAL struct differentiation differentiating;

struct origin origin_here(void) {
  struct origin origin = {.place = place_here(), .scope = keras_scope(), .phase = PHASE_FORWARD};
  if (origin.place->marks & PLACE_OPTIMIZER)
    origin.phase = PHASE_OPTIMIZER;
  if (differentiating.active)
    origin.phase = PHASE_BACKWARD;
  if (differentiating.origin && !(origin.place->marks & PLACE_OWN_GRADIENT)) {
    origin.place = differentiating.origin->place;
    origin.scope = differentiating.origin->scope;
    origin.forward = differentiating.kind;
  }
  return origin;
}

struct differentiation origin_differentiate(struct differentiation now) {
  struct differentiation previous = differentiating;
  differentiating = now;
  return previous;
}

bool origin_is_differentiating(void) {
  return differentiating.active;
}
