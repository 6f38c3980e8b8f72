#include "hooks/fptrap/masks.h"

#include "agent/api/events.h"
#include "hooks/linking/lookup.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>

static const int kept_open[] = {SIGFPE, SIGTRAP};
static atomic_bool is_guarding;
static AGENT_THREAD_LOCAL bool seems_blocked[ARRAY_LENGTH(kept_open)];
static __typeof__(pthread_sigmask) *_Atomic next_sigmask;

__attribute__((constructor)) static void find_next(void) {
  next_sigmask = (__typeof__(pthread_sigmask) *)real_dlsym()(RTLD_NEXT, "pthread_sigmask");
}

static int change_mask(int how, const sigset_t *set, sigset_t *previous) {
  if (!next_sigmask)
    find_next();
  if (!is_guarding)
    return next_sigmask(how, set, previous);
  sigset_t asked, allowed;
  if (set)
    asked = allowed = *set;
  for (size_t i = 0; set && how != SIG_UNBLOCK && i < ARRAY_LENGTH(kept_open); i++)
    sigdelset(&allowed, kept_open[i]);
  int error = next_sigmask(how, set ? &allowed : NULL, previous);
  for (size_t i = 0; !error && i < ARRAY_LENGTH(kept_open); i++) {
    if (previous && seems_blocked[i])
      sigaddset(previous, kept_open[i]);
    bool is_named = set && sigismember(&asked, kept_open[i]);
    if (is_named || (set && how == SIG_SETMASK))
      seems_blocked[i] = is_named && how != SIG_UNBLOCK;
  }
  return error;
}

AGENT_EXPORT int pthread_sigmask(int how, const sigset_t *set, sigset_t *previous) {
  return change_mask(how, set, previous);
}

AGENT_EXPORT int sigprocmask(int how, const sigset_t *set, sigset_t *previous) {
  int error = change_mask(how, set, previous);
  if (error)
    errno = error;
  return error ? -1 : 0;
}

void masks_keep_open(void) {
  sigset_t inherited;
  change_mask(SIG_BLOCK, NULL, &inherited);
  is_guarding = true;
  change_mask(SIG_SETMASK, &inherited, NULL);
}
