#include "agent/events/step_summary.h"

#include "agent/base/lifecycle.h"
#include "agent/base/locks.h"
#include "agent/base/recording.h"
#include "agent/tensor/scan.h"
#include "agent/tensor/view.h"
#include "agent/trace/clock.h"
#include "agent/trace/trace.h"

#include <string.h>

static struct {
  _Atomic uint64_t start_ns, ops_before, bad_outputs;
  _Atomic double loss;
  atomic_bool has_loss;
} step;

struct step_record step_summary_take_times(void) {
  uint64_t now = trace_now(), ops = process_totals->ops_seen;
  struct step_record record = {.step = process_totals->steps++,
                               .start_ns = atomic_exchange(&step.start_ns, now)};
  /* Threads that end steps at once may swap their readings. */
  uint64_t ops_before = atomic_exchange(&step.ops_before, ops);
  record.duration_ns = now > record.start_ns ? now - record.start_ns : 0;
  record.ops = ops > ops_before ? ops - ops_before : 0;
  trace_take_phase_times(record.phase_ns);
  return record;
}

void step_summary_add_bad_outputs(uint64_t count) {
  step.bad_outputs += count;
}

void step_summary_set_loss(const struct agent_view *loss) {
  static const int64_t first[MAX_RANK];
  if (view_elements(loss) != 1 || !view_is_readable(loss))
    return;
  guest_enter();
  step.loss = scan_element(loss, first);
  guest_leave();
  step.has_loss = true;
}

void step_summary_write(struct step_record *record) {
  record->bad_outputs = atomic_exchange(&step.bad_outputs, 0);
  record->has_loss = atomic_exchange(&step.has_loss, false);
  record->loss = step.loss;
  trace_add_step(record);
}

static void reset(enum reset_cause cause) {
  (void)cause;
  memset(&step, 0, sizeof step);
}

AGENT_PART(PART_EVENTS, .reset = reset);
