#include "hooks/kit/exclusion.h"

#include "agent/api/events.h"
#include "common/base/memo.h"

#include <stdlib.h>

static AGENT_THREAD_LOCAL struct py_exclusion *innermost;

/* Any object will do whose own lock Python never takes. */
static py_object *shared_object(void) {
  return py.cell_type;
}

void py_exclude_others(struct py_exclusion *exclusion) {
  if (!python_is_free_threaded())
    return;
  exclusion->outer = innermost;
  innermost = exclusion;
  py.PyCriticalSection_Begin(exclusion->section, shared_object());
}

void py_admit_others(struct py_exclusion *exclusion) {
  if (!python_is_free_threaded())
    return;
  py.PyCriticalSection_End(exclusion->section);
  innermost = exclusion->outer;
}

py_object *py_call_admitting_others(py_object *function, py_object *arguments,
                                    py_object *keywords) {
  struct py_exclusion *own = innermost;
  if (!own)
    return py.PyObject_Call(function, arguments, keywords);
  py.PyCriticalSection_End(own->section);
  innermost = NULL;
  py_object *result = py.PyObject_Call(function, arguments, keywords);
  innermost = own;
  py.PyCriticalSection_Begin(own->section, shared_object());
  return result;
}

static py_object *call_excluding_others(py_object *function, py_object *arguments,
                                        py_object *keywords) {
  struct py_exclusion exclusion;
  py_exclude_others(&exclusion);
  py_object *result = py.PyObject_Call(function, arguments, keywords);
  py_admit_others(&exclusion);
  return result;
}

py_object *py_function(struct py_method *method, py_object *self) {
  static struct memo outer_methods;
  py_object *function = py.PyCFunction_NewEx(method, self, NULL);
  if (!function || !python_is_free_threaded())
    return function;
  struct py_method *outer = (struct py_method *)memo_find(&outer_methods, (uintptr_t)method);
  if (!outer) {
    if (!(outer = malloc(sizeof *outer)))
      return function;
    *outer = (struct py_method){method->name, (void *)call_excluding_others,
                                PY_METHOD_VARARGS | PY_METHOD_KEYWORDS, method->doc};
    memo_put(&outer_methods, (uintptr_t)method, (uintptr_t)outer);
  }
  py_object *wrapper = py.PyCFunction_NewEx(outer, function, NULL);
  py.Py_DecRef(function);
  return wrapper;
}
