#include "agent/process/signals.h"

#include "agent/base/callbacks.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

static __typeof__(sigaction) *_Atomic next_sigaction;
static __typeof__(signal) *_Atomic next_signal;
static struct agent_callback *_Atomic sigaction_callbacks;

static struct {
  bool taken;
  bool (*filter)(siginfo_t *info, void *context);
  void (*first)(int number, siginfo_t *info, void *context);
  struct sigaction hosts;
} signals[NSIG];

__attribute__((constructor)) static void find_next(void) {
  next_signal = (__typeof__(signal) *)dlsym(RTLD_NEXT, "signal");
  next_sigaction = (__typeof__(sigaction) *)dlsym(RTLD_NEXT, "sigaction");
}

static int real_sigaction(int number, const struct sigaction *action, struct sigaction *previous) {
  if (!next_sigaction)
    find_next();
  return next_sigaction(number, action, previous);
}

static bool is_taken(int number) {
  return number > 0 && number < NSIG && signals[number].taken;
}

void agent_on_sigaction(struct agent_callback *callback) {
  callbacks_add(&sigaction_callbacks, callback);
}

AGENT_EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *previous) {
  callbacks_run(&sigaction_callbacks);

  if (!is_taken(number))
    return real_sigaction(number, action, previous);
  struct sigaction before = signals[number].hosts;
  if (action)
    signals[number].hosts = *action;
  if (previous)
    *previous = before;
  return 0;
}

static sighandler_t set_hosts_handler(int number, sighandler_t handler, unsigned flags) {
  sighandler_t previous = signals[number].hosts.sa_handler;
  signals[number].hosts = (struct sigaction){.sa_handler = handler, .sa_flags = (int)flags};
  return previous;
}

AGENT_EXPORT sighandler_t signal(int number, sighandler_t handler) {
  if (!next_signal)
    find_next();
  return is_taken(number) ? set_hosts_handler(number, handler, SA_RESTART)
                          : next_signal(number, handler);
}

/* What signal() means in a program that is compiled as strict ISO C. */
AGENT_EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler) {
  return is_taken(number) ? set_hosts_handler(number, handler, SA_RESETHAND | SA_NODEFER)
                          : sysv_signal(number, handler);
}

static void on_signal(int number, siginfo_t *info, void *context) {
  if (signals[number].filter && signals[number].filter(info, context))
    return;
  if (signals[number].first)
    signals[number].first(number, info, context);
  else
    signals_pass_to_host(number, info, context);
}

/* A host's alternate stack may be too small for the work that a trap needs. */
static void take(int number) {
  bool is_trap = signals[number].filter && number != SIGBUS;
  struct sigaction action = {.sa_sigaction = on_signal,
                             .sa_flags = SA_SIGINFO | (is_trap ? SA_RESTART : SA_ONSTACK)};
  struct sigaction *previous = signals[number].taken ? NULL : &signals[number].hosts;
  signals[number].taken = !real_sigaction(number, &action, previous);
}

void signals_go_first(int number, void (*handler)(int number, siginfo_t *info, void *context)) {
  signals[number].first = handler;
  take(number);
}

void agent_filter_signal(int number, bool (*filter)(siginfo_t *info, void *context)) {
  signals[number].filter = filter;
  take(number);
}

bool signals_pass_to_host(int number, siginfo_t *info, void *context) {
  struct sigaction action = signals[number].hosts;
  bool is_fault = info->si_code > 0; /* which cannot be ignored */
  if (action.sa_handler == SIG_IGN && !is_fault)
    return true;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    real_sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    /* A fault comes again by itself, which keeps its address in the core dump. */
    if (!is_fault)
      raise(number);
    return false;
  }
  if (action.sa_flags & SA_RESETHAND)
    signals[number].hosts.sa_handler = SIG_DFL;
  sigset_t own;
  sigemptyset(&own);
  sigaddset(&own, number);
  if (action.sa_flags & SA_NODEFER)
    pthread_sigmask(SIG_UNBLOCK, &own, NULL);
  pthread_sigmask(SIG_BLOCK, &action.sa_mask, NULL);
  if (action.sa_flags & SA_SIGINFO)
    action.sa_sigaction(number, info, context);
  else
    action.sa_handler(number);
  return true;
}
