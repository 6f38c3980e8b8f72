/* The agent's locks, which only its slow paths take. While a thread holds any, it cannot be
 * cancelled and floating-point traps are masked; errno and the floating-point flags are put back
 * when it drops the last. */
#ifndef AGENT_BASE_LOCKS_H
#define AGENT_BASE_LOCKS_H

#include <stdbool.h>

/* Take them in this order. */
enum lock {
  LOCK_DEBUGGER,
  LOCK_GRAPHS,
  LOCK_FINDINGS, /* held while a finding is resolved, saved and printed */
  LOCK_BLAME,    /* never held during I/O */
  LOCK_NAMES,
  LOCK_TRACE,
  LOCK_COUNT
};

/* The same care for the host, with no lock. They nest. */
void guest_enter(void);
void guest_leave(void);

void lock_take(enum lock lock);
/* For exit paths, which must not wait for ever on a thread that is stuck. */
bool lock_take_within(enum lock lock, int seconds);
/* Returns false at once if another thread has it. */
bool lock_try(enum lock lock);
void lock_drop(enum lock lock);
/* Whether this thread holds it. */
bool lock_is_held(enum lock lock);
/* Whether this thread is inside the agent, as it may be when a signal handler calls in. */
bool lock_any_held(void);

/* In a forked child: frees every lock. None is taken before a fork, as that could deadlock with the
 * host's own fork handlers. */
void locks_reset_after_fork(void);
/* Whether some thread held the lock then, in which case what it guards may be half changed. */
bool lock_was_held_at_fork(enum lock lock);

#endif
