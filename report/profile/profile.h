/* The time, the memory and the magnitudes of one process, from one pass over its trace. */
#ifndef REPORT_PROFILE_PROFILE_H
#define REPORT_PROFILE_PROFILE_H

#include "report/profile/growth.h"
#include "report/profile/heap.h"
#include "report/profile/time.h"

enum grouping { BY_OP, BY_LINE, BY_SCOPE, GROUPING_COUNT };

/* Sorted by time. `place` is that of the costliest op in the group. */
struct group {
  struct op_place place;
  uint64_t calls, self_ns, most_ns;
};
typedef LIST(struct group) group_list;

enum bound { BOUND_UNKNOWN, BOUND_INPUT, BOUND_COMPUTE, BOUND_HOST };

struct profile {
  struct process *process;
  struct op_index index;
  struct steps steps;
  struct time_split time;
  struct heap heap;
  struct growth growth;
  group_list groups[GROUPING_COUNT];
  uint64_t self_ns; /* of all ops, which may exceed the wall time if they run side by side */

  bool uses_gpu;
  double gpu_busy; /* the share of the wall time, on the busiest GPU; 0 without TFC_CUPTI */
  enum bound bound;
  char bottleneck[512], advice[256];
};

struct profile_request {
  /* Any may be NULL. */
  void (*take_magnitude)(const struct magnitude *sample, void *context);
  void (*take_event)(const struct timed_event *event, void *context);
  void (*take_device_work)(const struct traced_device_work *work, void *context);
  void *context;
};

/* Reads the index and the steps. Returns false if no step is in the range. */
bool profile_open(struct profile *profile, struct process *process, struct range steps);
void profile_measure(struct profile *profile, struct profile_request request);
void profile_free(struct profile *profile);

void profile_find_bottleneck(struct profile *profile);
const char *bound_name(enum bound bound);
const char *share_name(int phase); /* or TIME_IDLE */
const char *group_name(struct profile *profile, enum grouping grouping, const struct group *group);
/* The longest, or NULL. */
const struct wait *profile_longest_wait(const struct profile *profile, bool of_input);
/* "between train.py:50 and train.py:44" */
void text_add_wait(struct text *text, struct process *process, const struct wait *wait);

static inline double profile_share(const struct profile *profile, double ns) {
  return profile->time.wall_ns ? ns / (double)profile->time.wall_ns : 0;
}

static inline double profile_per_step(const struct profile *profile, double amount) {
  return profile->time.step_count ? amount / (double)profile->time.step_count : 0;
}

#endif
