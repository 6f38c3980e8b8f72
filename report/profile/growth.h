/* Finds tensors that grow steadily toward their type's limit, from the maxima in the trace. */
#ifndef REPORT_PROFILE_GROWTH_H
#define REPORT_PROFILE_GROWTH_H

#include "report/base/key_map.h"
#include "report/profile/magnitudes.h"
#include "report/read/process.h"

#define GROWTH_MAX_LISTED 5

struct trend {
  struct op_place place;
  enum dtype dtype;
  uint64_t first_step, last_step;
  double first_value, last_value;
  double doubling_steps;
  enum dtype limit; /* float16 while it would still fit that, and then its own type */
  double overflow_step;
  bool is_state;
};

struct wide_tensor {
  struct op_place place;
  float absmax;
};

struct growth {
  struct process *process;
  bool ends_in_finding; /* then it explains that finding, and is no warning */
  size_t trend_count;   /* of all that grow */
  struct trend soonest[GROWTH_MAX_LISTED], earliest;
  size_t wide_count,
      place_count; /* places that would not fit float16, and all that were measured */
  struct wide_tensor widest[GROWTH_MAX_LISTED];

  uint64_t end_step;
  struct key_map places;
  LIST(struct series) series;
};

/* Feed samples to growth_take in between. */
void growth_start(struct growth *growth, struct process *process);
void growth_take(const struct magnitude *sample, void *growth);
void growth_finish(struct growth *growth);
/* All three, with a pass over the process's ops. */
void growth_find(struct growth *growth, struct process *process);

static inline bool growth_warns(const struct growth *growth) {
  return growth->trend_count && !growth->ends_in_finding;
}

/* "dense1/matmul at train.c:89" */
void text_add_op_place(struct text *text, struct process *process, struct op_place place);
/* "doubling every 9 steps; overflows float16 near step 410" */
void text_add_trend(struct text *text, const struct trend *trend);
/* "began near step 210 in dense1/matmul at train.c:89, ..." */
void text_add_growth_onset(struct text *text, const struct growth *growth);

#endif
