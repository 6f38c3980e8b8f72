/* A place is a Python call stack, with what it says about the op that is made there. */
#ifndef HOOKS_TENSORFLOW_PYTHON_PLACES_H
#define HOOKS_TENSORFLOW_PYTHON_PLACES_H

#include "agent/api/events.h"

enum place_mark {
  PLACE_OPTIMIZER = 1 << 0,
  PLACE_SCALES_LOSS = 1 << 1,
  PLACE_LOWERS_LOSS_SCALE = 1 << 2,
  PLACE_METRIC = 1 << 3,
  PLACE_TRACKS_LOSS = 1 << 4, /* the metric is the loss that Keras reports */
  PLACE_GENERATOR = 1 << 5,   /* Dataset.from_generator */
  PLACE_BUILDS_LAYER = 1 << 6,
  PLACE_KERAS_LOOP = 1 << 7,   /* fit, evaluate or predict */
  PLACE_OWN_GRADIENT = 1 << 8, /* in a gradient function that the user wrote */
  /* The function being traced holds no code of the user's, so `line` is only its first caller. */
  PLACE_LIBRARY_FUNCTION = 1 << 9,
  PLACE_LAYER = 1 << 10,
  PLACE_LOSS_FUNCTION = 1 << 11,
  PLACE_JACOBIAN = 1 << 12,
  PLACE_SAVES = 1 << 13, /* Keras writes a variable to a file */
};

struct place {
  agent_site site;
  uint32_t marks;
  const struct agent_frame *line; /* the user's innermost, or NULL */
};

extern const struct place nowhere;

/* Lasts for good, and is never NULL. Needs no GIL. */
const struct place *place_here(void);

#endif
