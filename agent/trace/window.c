#include "agent/trace/window.h"

#include "agent/trace/trace.h"

_Atomic uint64_t window_requested_end;
atomic_bool window_is_forced;

void window_take_request(uint64_t step) {
  struct live_header *header = trace_live_header();
  uint64_t wanted = header ? header->steps_wanted : 0;
  if (!wanted)
    return;
  window_requested_end = step + wanted;
  header->first_step_granted = step;
  header->steps_wanted = 0;
}

void agent_trace_all(bool is_on) {
  window_is_forced = is_on;
}

static void reset(enum reset_cause cause) {
  (void)cause;
  window_requested_end = 0;
  window_is_forced = false;
}

AGENT_PART(PART_TRACE, .reset = reset);
