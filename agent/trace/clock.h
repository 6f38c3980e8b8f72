/* Nanoseconds since the trace opened, on CLOCK_MONOTONIC. Where the kernel itself keeps time by the
 * processor's counter, a thread asks it once a millisecond and reads the counter in between, which
 * takes less than half as long. */
#ifndef AGENT_TRACE_CLOCK_H
#define AGENT_TRACE_CLOCK_H

#include "agent/api/events.h"

struct clock_anchor {
  uint64_t ticks, ns;
  uint64_t valid_ticks;         /* 0 until the counter's rate is known */
  uint64_t ns_per_tick;         /* times 2^32 */
  uint64_t base_ticks, base_ns; /* an earlier reading, from which to work out the rate */
};

extern AGENT_THREAD_LOCAL struct clock_anchor clock_anchor;

void trace_clock_start(void);
uint64_t trace_clock_ask_kernel(void);

static inline uint64_t clock_ticks(void) {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#else
  return 0;
#endif
}

/* Successive readings may step back by some nanoseconds. */
static inline uint64_t trace_now(void) {
  uint64_t ticks = clock_ticks() - clock_anchor.ticks;
  return ticks < clock_anchor.valid_ticks
             ? clock_anchor.ns + (ticks * clock_anchor.ns_per_tick >> 32)
             : trace_clock_ask_kernel();
}

#endif
