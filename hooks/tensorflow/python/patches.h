/* Wraps a few of TensorFlow's and Keras's Python functions in C functions, which add no frame and
 * run no bytecode of their own. All of this needs the GIL. */
#ifndef HOOKS_TENSORFLOW_PYTHON_PATCHES_H
#define HOOKS_TENSORFLOW_PYTHON_PATCHES_H

#include "hooks/kit/api.h"

#define MORE_PYTHON_FUNCTIONS(X)                                                                   \
  X(int, PyErr_ExceptionMatches, (py_object *))                                                    \
  X(py_object *, PyErr_Occurred, (void))                                                           \
  X(void, PyEval_RestoreThread, (void *))                                                          \
  X(void *, PyEval_SaveThread, (void))                                                             \
  X(py_object *, PyInstanceMethod_New, (py_object *))                                              \
  X(py_object *, PyObject_Call, (py_object *, py_object *, py_object *))                           \
  X(int, PyObject_SetAttrString, (py_object *, const char *, py_object *))                         \
  X(py_object *, PyTuple_New, (ssize_t))                                                           \
  X(int, PyTuple_SetItem, (py_object *, ssize_t, py_object *))                                     \
  X(py_object *, PyUnicode_FromString, (const char *))

struct more_python_api {
#define DECLARE(result, name, parameters) result(*name) parameters; /* NOLINT: not expressions */
  MORE_PYTHON_FUNCTIONS(DECLARE)
#undef DECLARE
  py_object *none, *const *attribute_error;
};

extern struct more_python_api py_more;

/* False in a process with no CPython. */
bool py_more_bind(void);

typedef py_object *patch_wrapper(py_object *unused, py_object *arguments, py_object *keywords);

struct patch {
  const char *module, *class_name, *name; /* `class_name` is NULL for a plain function */
  patch_wrapper *wrapper;
  py_object *original;
  struct py_method method;
};

/* Does nothing until the module has defined the function. Returns whether the patch is in place. */
bool patch_apply(struct patch *patch);
/* A new reference to the wrapper, for a function that is handed over rather than looked up. */
py_object *patch_wrap(struct patch *patch, py_object *original);
/* Calls the original, unless the wrapper has met an exception, such as a Ctrl-C, on its way. */
py_object *patch_call(const struct patch *patch, py_object *arguments, py_object *keywords);

/* These take NULL for an object, and give NULL for what is missing, with no exception set. */

/* Borrowed from a tuple. */
py_object *py_item(py_object *tuple, ssize_t index);
/* A new reference. What a property raises, other than AttributeError, stays set. */
py_object *py_attribute(py_object *object, const char *name);
/* Valid for as long as the object. */
const char *py_string(py_object *object);

bool py_is_int(const py_object *object);
bool py_is_string(const py_object *object);
bool py_is_list(const py_object *object);
bool py_is_dict(const py_object *object);

#endif
