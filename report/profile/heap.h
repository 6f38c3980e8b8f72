/* Follows the memory of tensors: how much is live, and which ops made what is live at the peak. */
#ifndef REPORT_PROFILE_HEAP_H
#define REPORT_PROFILE_HEAP_H

#include "report/base/key_map.h"
#include "report/profile/magnitudes.h"
#include "report/read/process.h"
#include "report/read/time_order.h"

#define HEAP_MAX_DEVICES 9
#define HEAP_POINTS 400
#define HEAP_MAX_HOLDERS 12

struct holder {
  struct op_place place;
  uint64_t bytes, tensors;
  uint64_t example_op; /* which made the largest of them */
  uint64_t example_bytes;
};

/* What was live at one moment. */
struct holding {
  uint64_t bytes, step, op_id;
  struct op_place place; /* of the op that was running */
  size_t holder_count;
  struct holder holders[HEAP_MAX_HOLDERS];
};

struct heap_device {
  uint32_t code; /* as the trace writes it */
  uint64_t live;
  struct holding peak;
  uint64_t series[HEAP_POINTS]; /* the most that was live in each slice of the trace's time */

  LIST(struct share) shares; /* by place */
  uint64_t peak_count;
  size_t point;
};

struct heap {
  struct range times;
  bool is_estimate; /* from when one step's tensors were last read, for a host with no events */
  bool is_partial;  /* the trace lacks the start, and so the weights */
  size_t device_count;
  struct heap_device devices[HEAP_MAX_DEVICES];
  const struct shortage_record *shortage; /* the last, or NULL */
  struct holding at_shortage;

  double points_per_ns;
  struct ledger *ledger;
};

void heap_start(struct heap *heap, const struct process *process, const struct op_index *index);
void heap_take(struct heap *heap, const struct timed_event *event);
/* `step` is the one to estimate from, if need be. */
void heap_finish(struct heap *heap, const struct op_index *index, uint64_t step);
/* The device with the highest peak, a GPU if there is one. NULL if nothing was allocated. */
const struct heap_device *heap_main_device(const struct heap *heap);

#endif
