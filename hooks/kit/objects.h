/* Looks into Python objects. All of this needs the GIL. Each function takes NULL for an object, and
 * gives NULL for what is missing, with no exception set. */
#ifndef HOOKS_KIT_OBJECTS_H
#define HOOKS_KIT_OBJECTS_H

#include "hooks/kit/api.h"

enum py_kind { PY_INT = 24, PY_LIST = 25, PY_TUPLE = 26, PY_STR = 28, PY_DICT = 29 };

/* True for a subclass too. */
static inline bool py_is(const py_object *object, enum py_kind kind) {
  return object && py.PyType_GetFlags(py_type(object)) >> kind & 1;
}

static inline const char *py_class_name(const py_object *object) {
  return ((const char **)py_body(py_type(object)))[1];
}

/* Whether there are other references to it than the caller's. */
bool py_is_shared(const py_object *object);

/* Borrowed from a tuple. */
py_object *py_item(py_object *tuple, ssize_t index);
/* Valid for as long as the object. */
const char *py_string(py_object *object);

/* An interned str, which lasts for good. If it is NULL, an exception is set. */
py_object *py_name(const char *text, size_t length);
/* A new reference. What a property raises, other than AttributeError, stays set. */
py_object *py_attribute(py_object *object, const char *name);
/* An entry of an object's own __dict__; borrowed. Runs no Python code. */
py_object *py_own_attribute(py_object *object, const char *name);
/* A global of a module that has been imported, or is being; borrowed. Runs no lazy loader. */
py_object *py_global(const char *module, const char *name);

#endif
