/* The start and the end of a recording. Each part of the agent registers what it must do then, so
 * that a low layer can start or end the agent without knowing the layers that use it. */
#ifndef AGENT_BASE_LIFECYCLE_H
#define AGENT_BASE_LIFECYCLE_H

#include "common/base/kinds.h"
#include "common/trace/trace_format.h"

/* Parts are called in this order. What may still write comes before the trace. */
enum part_order {
  PART_STEPS,
  PART_QUEUE,
  PART_HOSTS,
  PART_EVENTS,
  PART_FINDINGS,
  PART_WATCH,
  PART_TRACE,
  PART_PROCESS,
  PART_ORDERS,
};

enum reset_cause {
  RESET_BY_FORK,   /* in the child, which has one thread and will have a trace of its own */
  RESET_BY_ATTACH, /* `tfc attach` starts another recording, while the host's threads run on */
};

/* Any callback may be NULL. */
struct part {
  enum part_order order;
  void (*load)(void); /* once, before any other: as the library loads, or at an earlier event */
  /* At the first event, with LOCK_NAMES. Alone of these, it goes through the parts backwards. */
  void (*start)(void);
  void (*thread_starts)(void); /* at a thread's first op */
  void (*reset)(enum reset_cause cause);
  void (*stop)(const char *message); /* a finding has asked the host to stop */
  void (*end)(void);
};

/* The linker gathers these, since another library's constructor may run an op before ours do. */
#define AGENT_PART(...)                                                                            \
  static const struct part own_part = {__VA_ARGS__};                                               \
  __attribute__((section("tfc_parts"), used)) static const struct part *const own_part_entry =     \
      &own_part

extern atomic_bool lifecycle_has_started;

void lifecycle_load(void);
void lifecycle_start_now(void);

/* Opens the trace. A process that never gets here leaves no file and prints nothing. */
static inline void lifecycle_start(void) {
  if (!atomic_load_explicit(&lifecycle_has_started, memory_order_acquire))
    lifecycle_start_now();
}

/* The next event will start a new recording. */
void lifecycle_reset(enum reset_cause cause);
void lifecycle_announce_thread(void);
void lifecycle_announce_stop(const char *message);

/* Just notes how the process is about to end. Safe in a signal handler and after vfork. */
void lifecycle_mark_ending(enum ending ending, int signal);
/* Ends the recording. Only the first call acts, and only in the process that started it. */
void lifecycle_end(enum ending ending);
/* Ends the recording and then the process, with none of the host's destructors. */
_Noreturn void lifecycle_exit(enum ending ending, int status);

#endif
