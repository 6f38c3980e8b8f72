#include "agent/blame/state.h"

#include "agent/base/lifecycle.h"
#include "agent/base/locks.h"

#include <string.h>

struct blame_state blame;

static void forget_journal(void) {
  memset(blame.causes.all, 0, blame.causes.count * sizeof *blame.causes.all);
  blame.causes.count = 0;
  memo_clear(&blame.causes.ids);
  blame.roots.inherited += blame.roots.count;
  blame.roots.count = 0;
  blame.pending.count = 0;
  blame.held.count = 0;
  blame.held.cleanups = 0;
  memset(&blame.outbox, 0, sizeof blame.outbox);
}

static void reset(enum reset_cause cause) {
  lock_take(LOCK_BLAME);
  forget_journal();
  blame.values.examined.op_id = 0;
  blame.values.stall.dropped = 0;
  blame.values.stall.dropped_for_good = 0;
  if (cause == RESET_BY_FORK && lock_was_held_at_fork(LOCK_BLAME))
    memset(&blame.values, 0, sizeof blame.values);
  lock_drop(LOCK_BLAME);
}

AGENT_PART(PART_FINDINGS, .reset = reset);
