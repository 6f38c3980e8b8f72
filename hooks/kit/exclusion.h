/* A free-threaded Python has no GIL to keep two threads out of a hook. One critical section takes
 * its place: Python suspends that whenever a thread would have let go of the GIL. With a GIL, these
 * do nothing. */
#ifndef HOOKS_KIT_EXCLUSION_H
#define HOOKS_KIT_EXCLUSION_H

#include "hooks/kit/api.h"
#include <stdint.h>

struct py_exclusion {
  uintptr_t section[2]; /* PyCriticalSection */
  struct py_exclusion *outer;
};

void py_exclude_others(struct py_exclusion *exclusion);
void py_admit_others(struct py_exclusion *exclusion);
/* PyObject_Call, for the program's own code, which other threads may run beside. */
py_object *py_call_admitting_others(py_object *function, py_object *arguments, py_object *keywords);

/* A new reference to a built-in function, which runs with other threads excluded. */
py_object *py_function(struct py_method *method, py_object *self);

#endif
