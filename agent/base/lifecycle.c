#include "agent/base/lifecycle.h"

#include "agent/base/locks.h"
#include "agent/base/recording.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HIDDEN __attribute__((visibility("hidden")))
extern HIDDEN const struct part *const __start_tfc_parts[], *const __stop_tfc_parts[];

#define CALL_PARTS_AT(wanted, callback, ...)                                                       \
  for (const struct part *const *part = __start_tfc_parts; part < __stop_tfc_parts; part++)        \
    if ((*part)->order == (wanted) && (*part)->callback)                                           \
  (*part)->callback(__VA_ARGS__)
#define CALL_PARTS(callback, ...)                                                                  \
  for (enum part_order order = 0; order < PART_ORDERS; order++)                                    \
  CALL_PARTS_AT(order, callback, __VA_ARGS__)

atomic_bool lifecycle_has_started;

static pid_t owner; /* a vfork child shares this memory, but not the trace */
static atomic_bool has_ended;
/* Looked up in advance, as dlsym is not safe after vfork or in a signal handler. */
static __typeof__(_exit) *next_exit;

static void load(void) {
  int saved_errno = errno;
  next_exit = (__typeof__(next_exit))dlsym(RTLD_NEXT, "_exit");
  CALL_PARTS(load);
  errno = saved_errno;
}

__attribute__((constructor)) void lifecycle_load(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load);
}

void lifecycle_start_now(void) {
  lifecycle_load();
  lock_take(LOCK_NAMES);
  if (!lifecycle_has_started) {
    owner = getpid();
    for (enum part_order order = PART_ORDERS; order-- > 0;)
      CALL_PARTS_AT(order, start);
    lifecycle_has_started = true;
  }
  lock_drop(LOCK_NAMES);
}

void lifecycle_reset(enum reset_cause cause) {
  if (cause == RESET_BY_FORK)
    locks_reset_after_fork();
  recording_reset_totals(cause == RESET_BY_FORK ? process_totals->steps : 0);
  CALL_PARTS(reset, cause);
  lifecycle_has_started = false;
  has_ended = false;
}

void lifecycle_announce_thread(void) {
  CALL_PARTS(thread_starts);
}

void lifecycle_announce_stop(const char *message) {
  CALL_PARTS(stop, message);
}

static bool owns_open_trace(void) {
  return lifecycle_has_started && !has_ended && getpid() == owner;
}

void lifecycle_mark_ending(enum ending ending, int signal) {
  if (!owns_open_trace())
    return;
  process_totals->signal = signal;
  process_totals->ending = ending;
}

void lifecycle_end(enum ending ending) {
  lifecycle_mark_ending(ending, 0);
  /* If a signal handler has interrupted the agent, the live file must do. */
  if (!owns_open_trace() || lock_any_held() || atomic_exchange(&has_ended, true))
    return;
  int saved_errno = errno;
  CALL_PARTS(end);
  errno = saved_errno;
}

void lifecycle_exit(enum ending ending, int status) {
  if (owns_open_trace())
    recording.exit_status = status;
  lifecycle_end(ending);
  if (next_exit)
    next_exit(status);
  for (;;)
    syscall(SYS_exit_group, status);
}

__attribute__((destructor)) static void unload(void) {
  lifecycle_end(ENDING_EXIT);
}
