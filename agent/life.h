/* The agent's life in a process: loading, the first op, fork and exit. */
#ifndef AGENT_LIFE_H
#define AGENT_LIFE_H

#include "agent/trace/store.h"
#include "common/base/kinds.h"

/* The options that every op consults. */
struct settings {
  enum check_mode check_mode;
  bool scans_all; /* checking is on, and not for sinks only */
  bool logs_ops;
  bool watches; /* see watch/watch.h */
  struct step_window steps;
};
extern struct settings settings;

extern atomic_bool life_started;
extern uint64_t life_inherited_ops;         /* op ids carry on from the parent's after a fork */
extern _Atomic uint64_t life_requested_end; /* the step after a window that was asked for */
extern atomic_bool life_traces_all;         /* the program's own profiler is on */

void life_start_now(void);

/* Opens the trace. A process that never gets here leaves no file and prints nothing. */
static inline void life_start(void) {
  if (!atomic_load_explicit(&life_started, memory_order_acquire))
    life_start_now();
}

static inline uint64_t life_last_op_id(void) {
  return life_inherited_ops + trace_totals->ops_seen;
}

static inline bool life_traces_step(uint64_t step) {
  return (step >= settings.steps.first && step <= settings.steps.last) ||
         step < atomic_load_explicit(&life_requested_end, memory_order_relaxed) ||
         atomic_load_explicit(&life_traces_all, memory_order_relaxed);
}

ALWAYS_INLINE bool life_is_tracing(void) {
  return atomic_load_explicit(&life_started, memory_order_acquire) &&
         life_traces_step(atomic_load_explicit(&trace_totals->steps, memory_order_relaxed));
}

/* As a step begins: opens a window if `tfc profile --record` has asked for one. */
void life_take_request(uint64_t step);

/* Closes the trace, has the run folder finished and prints the closing line. Only the first call
 * acts, and only in the process that opened the trace. */
void life_end(enum ending ending);
/* Ends the process at the debugger's request. */
_Noreturn void life_quit(void);
/* Just notes how the process is about to end. Safe in a signal handler and after vfork. */
void life_mark_ending(enum ending ending, int signal);

uint32_t life_rank(void);
/* The working directory at the start, and the run folder as seen from it. */
const char *life_directory(void);
const char *life_shown_folder(void);

#endif
