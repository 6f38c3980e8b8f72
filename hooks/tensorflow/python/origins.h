/* Where in the program an op comes from, be it an eager op or a node of a graph. */
#ifndef HOOKS_TENSORFLOW_PYTHON_ORIGINS_H
#define HOOKS_TENSORFLOW_PYTHON_ORIGINS_H

#include "hooks/tensorflow/op_kinds.h"
#include "hooks/tensorflow/python/places.h"

struct origin {
  const struct place *place;     /* never NULL; for a backward op, that of the forward op */
  const struct op_kind *forward; /* what a backward op differentiates, if that is known */
  agent_name scope;
  enum phase phase;
};

/* Of an op that this thread makes now. Needs no GIL. */
struct origin origin_here(void);

/* What this thread is differentiating. */
struct differentiation {
  bool active;
  const struct origin *origin; /* of the forward op; NULL between ops */
  const struct op_kind *kind;
};

/* Returns the previous value, which the caller puts back when it is done. */
struct differentiation origin_differentiate(struct differentiation now);
bool origin_is_differentiating(void);

#endif
