/* The part of CPython's C API that hooks use, bound by name, so that one build serves every
 * version and loads into programs that have no Python. */
#ifndef HOOKS_KIT_API_H
#define HOOKS_KIT_API_H

#include "common/linking/binding.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* Its head is longer in a free-threaded build: see py_type and py_body. */
typedef struct py_object py_object;

/* PyMethodDef */
struct py_method {
  const char *name;
  py_object *(*call)(py_object *self, py_object *arguments);
  int flags;
  const char *doc;
};

enum { PY_METHOD_VARARGS = 1, PY_METHOD_KEYWORDS = 2 };

/* Py_buffer */
struct py_buffer {
  void *data;
  py_object *owner;
  ssize_t bytes, item_bytes;
  int is_read_only, rank;
  char *format;
  ssize_t *shape, *strides, *suboffsets;
  void *internal;
};

typedef int py_audit_hook(const char *event, py_object *arguments, void *unused);

#define PYTHON_FUNCTIONS(X)                                                                        \
  X(const char *, Py_GetVersion, (void))                                                           \
  X(void, PyBuffer_Release, (struct py_buffer *))                                                  \
  X(py_object *, PyDict_New, (void))                                                               \
  X(int, PyDict_DelItem, (py_object *, py_object *))                                               \
  X(int, PyObject_GetBuffer, (py_object *, struct py_buffer *, int))                               \
  X(ssize_t, PyObject_Hash, (py_object *))                                                         \
  X(int, PySequence_Contains, (py_object *, py_object *))                                          \
  X(py_object *, PyWeakref_NewRef, (py_object *, py_object *))                                     \
  X(int, PyList_SetItem, (py_object *, ssize_t, py_object *))                                      \
  X(py_object *, PyLong_FromLong, (long))                                                          \
  X(int, PyObject_RichCompareBool, (py_object *, py_object *, int))                                \
  X(py_object *, PyBool_FromLong, (long))                                                          \
  X(void *, PyCapsule_GetPointer, (py_object *, const char *))                                     \
  X(py_object *, PyCapsule_New, (void *, const char *, void (*)(py_object *)))                     \
  X(int, PyGILState_Ensure, (void))                                                                \
  X(void, PyGILState_Release, (int))                                                               \
  X(py_object *, PyObject_GetItem, (py_object *, py_object *))                                     \
  X(int, PyObject_IsTrue, (py_object *))                                                           \
  X(int, PyObject_SetItem, (py_object *, py_object *, py_object *))                                \
  X(ssize_t, PyObject_Size, (py_object *))                                                         \
  X(py_object *, PyObject_Str, (py_object *))                                                      \
  X(py_object *, PySequence_Tuple, (py_object *))                                                  \
  X(py_object *, Py_VaBuildValue, (const char *, va_list))                                         \
  X(py_object *, PyCFunction_NewEx, (struct py_method *, py_object *, py_object *))                \
  X(int, PyCode_Addr2Line, (py_object *, int))                                                     \
  X(py_object *, PyDict_Copy, (py_object *))                                                       \
  X(py_object *, PyDict_GetItem, (py_object *, py_object *))                                       \
  X(py_object *, PyDict_GetItemString, (py_object *, const char *))                                \
  X(int, PyDict_Next, (py_object *, ssize_t *, py_object **, py_object **))                        \
  X(void, PyErr_Clear, (void))                                                                     \
  X(int, PyErr_ExceptionMatches, (py_object *))                                                    \
  X(void, PyErr_Fetch, (py_object **, py_object **, py_object **))                                 \
  X(py_object *, PyErr_Occurred, (void))                                                           \
  X(void, PyErr_Restore, (py_object *, py_object *, py_object *))                                  \
  X(void, PyErr_SetString, (py_object *, const char *))                                            \
  X(py_object *, PyEval_GetBuiltins, (void))                                                       \
  X(void, PyEval_RestoreThread, (void *))                                                          \
  X(void *, PyEval_SaveThread, (void))                                                             \
  X(double, PyFloat_AsDouble, (py_object *))                                                       \
  X(int, PyFrame_GetLineNumber, (py_object *))                                                     \
  X(int, PyGILState_Check, (void))                                                                 \
  X(void *, PyGILState_GetThisThreadState, (void))                                                 \
  X(py_object *, PyImport_GetModuleDict, (void))                                                   \
  X(py_object *, PyImport_ImportModule, (const char *))                                            \
  X(py_object *, PyInstanceMethod_New, (py_object *))                                              \
  X(int, PyList_Append, (py_object *, py_object *))                                                \
  X(py_object *, PyList_GetItem, (py_object *, ssize_t))                                           \
  X(ssize_t, PyList_Size, (py_object *))                                                           \
  X(long, PyLong_AsLong, (py_object *))                                                            \
  X(py_object *, PyObject_Call, (py_object *, py_object *, py_object *))                           \
  X(py_object *, PyObject_CallMethod, (py_object *, const char *, const char *, ...))              \
  X(py_object *, PyObject_GenericGetAttr, (py_object *, py_object *))                              \
  X(py_object *, PyObject_GenericGetDict, (py_object *, void *))                                   \
  X(py_object *, PyObject_GetAttrString, (py_object *, const char *))                              \
  X(int, PyObject_SetAttrString, (py_object *, const char *, py_object *))                         \
  X(int, PySys_AddAuditHook, (py_audit_hook *, void *))                                            \
  X(py_object *, PyTuple_GetItem, (py_object *, ssize_t))                                          \
  X(py_object *, PyTuple_GetSlice, (py_object *, ssize_t, ssize_t))                                \
  X(py_object *, PyTuple_New, (ssize_t))                                                           \
  X(int, PyTuple_SetItem, (py_object *, ssize_t, py_object *))                                     \
  X(ssize_t, PyTuple_Size, (py_object *))                                                          \
  X(unsigned long, PyType_GetFlags, (py_object *))                                                 \
  X(int, PyType_IsSubtype, (py_object *, py_object *))                                             \
  X(const char *, PyUnicode_AsUTF8, (py_object *))                                                 \
  X(py_object *, PyUnicode_FromString, (const char *))                                             \
  X(py_object *, PyUnicode_FromStringAndSize, (const char *, ssize_t))                             \
  X(void, PyUnicode_InternInPlace, (py_object **))                                                 \
  X(py_object *, PyObject_GetAttr, (py_object *, py_object *))                                     \
  X(int, Py_AddPendingCall, (int (*)(void *), void *))                                             \
  X(py_object *, Py_BuildValue, (const char *, ...))                                               \
  X(void, Py_DecRef, (py_object *))                                                                \
  X(void, Py_IncRef, (py_object *))

/* Python 3.8 lacks these. It is bound all the same, so that hooks can say that it is too old. */
#define PYTHON_FRAME_FUNCTIONS(X)                                                                  \
  X(py_object *, PyFrame_GetBack, (py_object *))                                                   \
  X(py_object *, PyFrame_GetCode, (py_object *))                                                   \
  X(py_object *, PyThreadState_GetFrame, (void *))

struct python_api {
#define DECLARE(result, name, parameters) result(*name) parameters; /* NOLINT: not expressions */
  PYTHON_FUNCTIONS(DECLARE)
  PYTHON_FRAME_FUNCTIONS(DECLARE)
#undef DECLARE
  int (*Py_IsFinalizing)(void);
  py_object *none, *const *attribute_error, *const *exception, *const *floating_point_error;
  py_object *cell_type, *float_type, *builtin_type, *method_type;
  int minor_version;
  size_t head_bytes;
  /* NULL unless the build is free-threaded. */
  void (*PyCriticalSection_Begin)(void *section, py_object *),
      (*PyCriticalSection_End)(void *section);
  int (*PyUnstable_InterpreterFrame_GetLasti)(const void *frame);
};

/* Usable once python_api_bind() has returned true, as it has in any python_on_import callback. */
extern struct python_api py;

/* Returns false if the process holds no CPython. */
bool python_api_bind(void);

static inline bool python_is_free_threaded(void) {
  return py.PyCriticalSection_Begin;
}

/* What follows the head of any object. */
static inline void *py_body(const py_object *object) {
  return (char *)object + py.head_bytes;
}

static inline py_object *py_type(const py_object *object) {
  return ((py_object **)py_body(object))[-1];
}

#endif
