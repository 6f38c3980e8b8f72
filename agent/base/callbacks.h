/* Lists of hooks' callbacks. They take no lock, so a signal handler may run them. */
#ifndef AGENT_BASE_CALLBACKS_H
#define AGENT_BASE_CALLBACKS_H

#include "agent/api/process.h"

#include <errno.h>

static inline void callbacks_add(struct agent_callback *_Atomic *list,
                                 struct agent_callback *callback) {
  callback->next = *list;
  while (!atomic_compare_exchange_weak(list, &callback->next, callback))
    continue;
}

static inline void callbacks_run(struct agent_callback *_Atomic *list) {
  int saved_errno = errno;
  for (const struct agent_callback *callback = *list; callback; callback = callback->next)
    callback->run();
  errno = saved_errno;
}

#endif
