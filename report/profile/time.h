/* Where the time of the measured steps went. */
#ifndef REPORT_PROFILE_TIME_H
#define REPORT_PROFILE_TIME_H

#include "report/base/key_map.h"
#include "report/profile/magnitudes.h"
#include "report/profile/steps.h"
#include "report/read/time_order.h"

#define TIME_IDLE PHASE_COUNT
#define TIME_MAX_GPUS 16

struct op_cost {
  struct op_place place;
  uint64_t calls, self_ns;
};

/* Time outside any op, or spent waiting for input. */
struct wait {
  uint32_t site_before, site; /* of the ops on either side; only the second for input */
  bool is_input;
  uint64_t ns;
};

struct time_split {
  uint64_t step_count, op_count, wall_ns; /* of the measured steps whose ops the trace has */
  uint64_t phase_ns[PHASE_COUNT + 1];     /* they add up to `wall_ns` */
  LIST(struct op_cost) costs;
  LIST(struct wait) waits;
  uint64_t busy_ns[TIME_MAX_GPUS]; /* in the host's own kernels and copies, by CUPTI */

  const struct process *process;
  const struct steps *steps;
  size_t step;
  uint64_t done_ns; /* how much of that step has been split */
  struct key_map cost_keys, wait_keys;
  LIST(struct stretch) stretches;
  LIST(struct open_scope) scopes;
  bool is_in_order, has_computed, has_marked_input;
  uint32_t last_site;
  uint64_t busy_until[TIME_MAX_GPUS];
};

void time_start(struct time_split *split, const struct process *process, const struct steps *steps);
void time_take(struct time_split *split, const struct timed_event *event);
void time_take_device_work(struct time_split *split, const struct traced_device_work *work);
void time_finish(struct time_split *split);
void time_free(struct time_split *split);

#endif
