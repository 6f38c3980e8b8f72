/* The steps of a process, and which of them are worth measuring. */
#ifndef REPORT_PROFILE_STEPS_H
#define REPORT_PROFILE_STEPS_H

#include "report/read/op_index.h"
#include "report/read/process.h"

struct timed_step {
  uint64_t step, start_ns, end_ns, ops;
  float loss; /* if `has_loss` */
  bool has_loss;
  bool made_finding; /* so its time is mostly the agent's */
};

struct steps {
  LIST(struct timed_step) all; /* in order; the newest four million at most */
  size_t first, end;           /* of those that are measured */
  size_t count;                /* between those, less the ones that made a finding */
  size_t warm_up;              /* how many before them were left out as that */
  double warm_up_ns;
  double mean_ns, median_ns, low_ns, high_ns; /* the last two are the 10th and 90th percentiles */
  bool is_whole_run; /* the program has no steps, so all of it counts as one */
};

/* Returns false if `wanted` holds no step. `times` is the span of the trace. */
bool steps_read(struct steps *steps, const struct process *process, struct range wanted,
                struct range times);

/* Times and steps from a trace may be anything, and a cast that is out of range is undefined. */
static inline uint64_t whole_number(double number) {
  return number >= 0x1p64 ? UINT64_MAX : number > 0 ? (uint64_t)number : 0;
}

#endif
