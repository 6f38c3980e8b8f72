#include "agent/api/events.h"

/* ASan refuses to start unless its library comes first, in case another replaces malloc. The agent
 * replaces none of ASan's allocator. This is called before any constructor. */
AGENT_EXPORT __attribute__((no_sanitize("address", "thread", "undefined"))) const char *
__asan_default_options(void) {
  return "verify_asan_link_order=0";
}
