#include "agent/base/lifecycle.h"
#include "agent/base/locks.h"
#include "agent/events/hosts.h"
#include "agent/events/replay.h"
#include "agent/explain/candidates.h"
#include "symbolize/capture.h"

void agent_prepare_for_traps(void) {
  capture_prepare();
}

uint64_t agent_trap(const struct agent_host *host, enum agent_trap_kind kind, const void *after,
                    agent_site script) {
  /* A replay traps where the program did, often on a thread of the host's pool. */
  if (lock_any_held() || replay_is_under_way)
    return 0;
  guest_enter();
  lifecycle_start();
  hosts_list(host);
  uint64_t count = candidates_count(kind, after, script);
  guest_leave();
  return count;
}
