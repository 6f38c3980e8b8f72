/* libstdc++'s std::function<void()>, for the frameworks' functions that take one. It is passed by
 * address, and the caller destroys it. */
#ifndef HOOKS_KIT_CXX_CALLBACK_H
#define HOOKS_KIT_CXX_CALLBACK_H

#include <stdbool.h>

struct cxx_callback {
  void *state[2];
  bool (*manage)(struct cxx_callback *target, const struct cxx_callback *source, int request);
  void (*invoke)(const struct cxx_callback *);
};

/* The other requests ask for the callback's type or its address, in the target's first word. */
enum { CXX_CALLBACK_CLONE = 2, CXX_CALLBACK_DESTROY = 3 };

#endif
