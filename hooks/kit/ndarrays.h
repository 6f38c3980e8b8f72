/* Reads NumPy's arrays, whose layout has been part of its ABI since 1.7. Needs the GIL. */
#ifndef HOOKS_KIT_NDARRAYS_H
#define HOOKS_KIT_NDARRAYS_H

#include "agent/api/views.h"
#include "hooks/kit/slots.h"

/* PyArrayObject, after its head. */
struct ndarray {
  char *data;
  int rank;
  const int64_t *shape, *strides;
  py_object *base, *dtype;
};

/* NULL until ndarrays_bind() has returned true. */
extern py_object *ndarray_type;

/* False until NumPy's core has been imported. */
bool ndarrays_bind(void);

static inline bool is_ndarray(const py_object *object) {
  return object && ndarray_type &&
         (py_type(object) == ndarray_type || py.PyType_IsSubtype(py_type(object), ndarray_type));
}

/* Starts a view with the array's data and storage, which is the array that owns the memory. Code
 * that cannot be seen writes to arrays, so no view claims to be whole and no measurement lasts. */
struct agent_view ndarray_identify(const py_object *array);
/* DTYPE_OTHER for what is not a numpy.dtype, or is one that the agent cannot read. */
enum dtype dtype_of_numpy(py_object *dtype);

struct axes {
  int64_t shape[MAX_RANK], strides[MAX_RANK];
};

/* Sets the view's data, type and geometry. Returns false, with a view that has no data, for an
 * array that the agent cannot read. */
bool ndarray_view(const py_object *array, struct agent_view *view, struct axes *axes);

#endif
