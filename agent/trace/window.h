/* Which steps have their ops traced. Every step is checked. */
#ifndef AGENT_TRACE_WINDOW_H
#define AGENT_TRACE_WINDOW_H

#include "agent/base/lifecycle.h"
#include "agent/base/recording.h"

extern _Atomic uint64_t window_requested_end; /* the step after a window that was asked for */
extern atomic_bool window_is_forced;          /* the program's own profiler is on */

/* TFC_SCAN=guard watches the first two steps of each run of this many. */
#define GUARD_PERIOD 500
#define GUARD_WATCHED_STEPS 2

static inline bool window_has_step(uint64_t step) {
  bool is_chosen = step >= settings.steps.first && step <= settings.steps.last;
  if (settings.guards && !settings.steps.first && settings.steps.last == UINT64_MAX)
    is_chosen = step % GUARD_PERIOD < GUARD_WATCHED_STEPS;
  return is_chosen || step < atomic_load_explicit(&window_requested_end, memory_order_relaxed) ||
         atomic_load_explicit(&window_is_forced, memory_order_relaxed);
}

ALWAYS_INLINE bool window_is_open(void) {
  return atomic_load_explicit(&lifecycle_has_started, memory_order_acquire) &&
         window_has_step(atomic_load_explicit(&process_totals->steps, memory_order_relaxed));
}

/* As a step begins: opens a window if `tfc profile --record` has asked for one. */
void window_take_request(uint64_t step);

#endif
