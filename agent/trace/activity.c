#include "agent/trace/activity.h"

#include "agent/base/lifecycle.h"
#include "agent/base/locks.h"
#include "agent/base/recording.h"
#include "agent/base/threads.h"
#include "agent/tensor/view.h"
#include "agent/trace/trace.h"

#include <sys/mman.h>
#include <unistd.h>

#define WARM_UP_STEPS 2
#define IDLE_SECONDS_TO_SYNC 5

static atomic_bool has_clock_thread;
static _Atomic uint64_t last_entered_ns;

static struct live_activity *activity_in(struct live_header *header) {
  return header ? (struct live_activity *)(header + 1) : NULL;
}

/* A killed process cannot say how long it had waited, so this keeps the time. Once the process is
 * idle it writes the page out, for a reader on another machine. */
static void *keep_time(void *unused) {
  uint64_t ops = 0;
  for (int idle = 0; !main_thread_has_left(); sleep(1)) {
    lock_take(LOCK_TRACE);
    struct live_header *header = trace_live_header();
    if (header)
      activity_in(header)->alive_ns = trace_now();
    idle = ops == process_totals->ops_seen ? idle + 1 : 0;
    ops = process_totals->ops_seen;
    lock_drop(LOCK_TRACE);
    if (header && idle && idle % IDLE_SECONDS_TO_SYNC == 0)
      msync(header, sizeof *header + sizeof(struct live_activity), MS_SYNC);
  }
  return unused;
}

void activity_note_collective(const struct agent_op *op, uint64_t sequence) {
  struct live_activity *activity = activity_in(trace_live_header());
  if (!activity || recording.world_size < 2)
    return;
  if (!has_clock_thread && !atomic_exchange(&has_clock_thread, true))
    thread_start_aside(keep_time);
  uint64_t now = trace_now(), before = atomic_exchange(&last_entered_ns, now), elements = 0;
  if (process_totals->steps > WARM_UP_STEPS && before && now > before + activity->longest_gap_ns)
    activity->longest_gap_ns = now - before;
  for (uint32_t i = 0; i < op->input_count; i++)
    elements += op->inputs[i].dtype == DTYPE_CONTAINER ? 0 : view_elements(&op->inputs[i]);
  struct live_collective *entry =
      &activity->collectives[activity->collective_count++ % LIVE_COLLECTIVES];
  entry->sequence = 0;
  entry->entered_ns = now;
  entry->elements = elements;
  entry->group = op->collective.group;
  entry->kind = op->collective.kind;
  entry->name = op->type.name;
  entry->site = op->site;
  entry->sequence = sequence;
}

static void reset(enum reset_cause cause) {
  has_clock_thread = has_clock_thread && cause != RESET_BY_FORK;
  last_entered_ns = 0;
}

AGENT_PART(PART_TRACE, .reset = reset);
