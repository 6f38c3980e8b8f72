/* A store to a mapped file that has been truncated, or deleted over NFS, raises SIGBUS. */
#include "agent/api/process.h"
#include "agent/base/lifecycle.h"
#include "agent/process/signals.h"
#include "agent/trace/trace.h"

#include <errno.h>
#include <pthread.h>

static bool is_in_live_file(siginfo_t *info, void *context) {
  int saved_errno = errno;
  bool is_ours = info->si_code > 0 && trace_survive_fault(info->si_addr);
  (void)context;
  errno = saved_errno;
  return is_ours;
}

static void start(void) {
  static bool is_installed;
  if (!is_installed)
    agent_filter_signal(SIGBUS, is_in_live_file);
  is_installed = true;
}

/* A fault that is blocked kills the process. */
static void unblock(void) {
  sigset_t bus;
  sigemptyset(&bus);
  sigaddset(&bus, SIGBUS);
  pthread_sigmask(SIG_UNBLOCK, &bus, NULL);
}

AGENT_PART(PART_PROCESS, .start = start, .thread_starts = unblock);
