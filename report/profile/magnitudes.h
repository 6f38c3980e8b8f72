/* Turns ops, and the late verdicts on them, into one sample of magnitude for each measured op. */
#ifndef REPORT_PROFILE_MAGNITUDES_H
#define REPORT_PROFILE_MAGNITUDES_H

#include "report/read/events.h"

/* An op at a place in the program, which is the same from step to step. */
struct op_place {
  uint32_t name, forward_name, site, scope;
  enum phase phase;
};

struct magnitude {
  struct op_place place;
  uint64_t key; /* unique to the place, and for an update to its tensor too */
  uint64_t op_id, step;
  float absmax; /* over its outputs, of their finite elements */
  unsigned classes;
  enum dtype dtype;
  bool is_scalar, is_state;
};

/* Set the first two fields and zero the rest. Events may come in any order. */
struct magnitude_feed {
  void (*take)(const struct magnitude *sample, void *context);
  void *context;
  struct magnitude *waiting; /* holds a GPU op or its scan result until both have come; free it */
};

uint64_t op_place_key(struct op_place place);
void magnitude_feed_op(const struct traced_op *op, void *feed);
void magnitude_feed_verdict(const struct traced_verdict *verdict, void *feed);

#endif
