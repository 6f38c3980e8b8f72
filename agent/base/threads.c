#include "agent/base/threads.h"

#include "common/base/system.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

void thread_start_aside(void *(*run)(void *unused)) {
  int saved_errno = errno;
  sigset_t all, previous;
  pthread_t thread;
  sigfillset(&all);
  sigdelset(&all, SIGBUS); /* a blocked fault would kill the process */
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  if (!pthread_create(&thread, NULL, run, NULL))
    pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  errno = saved_errno;
}

bool main_thread_has_left(void) {
  return !process_start_ticks(getpid()) && !access("/proc/self", F_OK);
}
