/* Turns a call of NumPy that has returned into an op. Needs the GIL. */
#ifndef HOOKS_NUMPY_REPORT_H
#define HOOKS_NUMPY_REPORT_H

#include "agent/api/events.h"
#include "hooks/kit/ndarrays.h"

struct numpy_call {
  const char *name; /* NULL for a ufunc, which has its own */
  py_object *self;  /* the ufunc, the array of a method, or NULL */
  py_object *const *arguments;
  size_t argument_count;
  py_object *result;
  bool has_flagged; /* the processor says that it made a NaN or an Inf */
};

/* The scalar types that are followed. */
extern py_object *numpy_scalar_types[3];

/* While this points to 0, only a call that has flagged needs numpy_report(). */
extern const _Atomic size_t *numpy_interest;
/* One clean op is reported, so that a run with no finding can be told from one that was not
 * watched. A framework makes that needless. */
void numpy_skip_first_op(void);

bool numpy_may_be_bad(const py_object *object);

/* Each returns false, with an exception set, if the agent asks for a stop. */
bool numpy_report(const struct numpy_call *call);
bool numpy_report_shown(const char *how, py_object *value, uint32_t traits);

#endif
