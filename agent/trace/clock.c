#include "agent/trace/clock.h"

#include "common/base/system.h"

#include <string.h>

#define ANCHOR_TICKS (1 << 21)
#define RATE_INTERVAL_NS 20000000
/* A longer reading was interrupted, so its ticks and its time do not belong together. */
#define LONGEST_READING_TICKS 2000

AGENT_THREAD_LOCAL struct clock_anchor clock_anchor;
static uint64_t start_ns;
static bool counter_is_trusted;

void trace_clock_start(void) {
  char source[32];
  read_text_file("/sys/devices/system/clocksource/clocksource0/current_clocksource", source,
                 sizeof source);
  counter_is_trusted = !strcmp(source, "tsc\n");
  start_ns = clock_ns(CLOCK_MONOTONIC);
  clock_anchor = (struct clock_anchor){0};
}

uint64_t trace_clock_ask_kernel(void) {
  struct clock_anchor *anchor = &clock_anchor;
  uint64_t before = clock_ticks(), ns = clock_ns(CLOCK_MONOTONIC) - start_ns, after = clock_ticks();
  if (!counter_is_trusted || after - before > LONGEST_READING_TICKS)
    return ns;
  anchor->ticks = before + (after - before) / 2;
  anchor->ns = ns;
  uint64_t interval = ns - anchor->base_ns;
  if (anchor->base_ticks && interval < RATE_INTERVAL_NS)
    return ns;
  if (anchor->base_ticks && interval <= UINT32_MAX && anchor->ticks > anchor->base_ticks) {
    anchor->ns_per_tick = (interval << 32) / (anchor->ticks - anchor->base_ticks);
    anchor->valid_ticks = ANCHOR_TICKS;
  }
  anchor->base_ticks = anchor->ticks;
  anchor->base_ns = ns;
  return ns;
}
