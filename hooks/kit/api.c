#include "hooks/kit/api.h"

#include "common/base/kinds.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

struct python_api py;

bool python_api_bind(void) {
#define BINDING(result, name, parameters) {#name, &py.name},
  static const struct symbol_binding functions[] = {
      PYTHON_FUNCTIONS(BINDING){"_Py_NoneStruct", &py.none},
      {"PyExc_AttributeError", &py.attribute_error},
      {"PyExc_FloatingPointError", &py.floating_point_error},
      {"PyCell_Type", &py.cell_type},
      {"PyFloat_Type", &py.float_type},
      {"PyCFunction_Type", &py.builtin_type},
      {"PyMethodDescr_Type", &py.method_type},
      {"PyExc_Exception", &py.exception}};
  static const struct symbol_binding in_some_releases[] = {
      PYTHON_FRAME_FUNCTIONS(BINDING){"_Py_IsFinalizing", &py.Py_IsFinalizing},
      {"Py_IsFinalizing", &py.Py_IsFinalizing}};
  static const struct symbol_binding free_threaded[] = {
      BINDING(, PyCriticalSection_Begin, ) BINDING(, PyCriticalSection_End, )
          BINDING(, PyUnstable_InterpreterFrame_GetLasti, )};
  if (py.minor_version)
    return true;
  /* Most processes hold no Python: one look-up tells. */
  if (bind_symbols(RTLD_DEFAULT, functions, 1) ||
      bind_symbols(RTLD_DEFAULT, functions, ARRAY_LENGTH(functions)))
    return false;
  bind_symbols(RTLD_DEFAULT, in_some_releases, ARRAY_LENGTH(in_some_releases));
  if (!py.Py_IsFinalizing)
    return false;
  /* The head ends in the type, and the type of types is its own. */
  void *const *type_type = dlsym(RTLD_DEFAULT, "PyType_Type");
  for (size_t word = 0; type_type && word < 8 && !py.head_bytes; word++)
    py.head_bytes = type_type[word] == type_type ? (word + 1) * sizeof(void *) : 0;
  if (!py.head_bytes)
    return false;
  if (dlsym(RTLD_DEFAULT, "_Py_DecRefShared"))
    bind_symbols(RTLD_DEFAULT, free_threaded, ARRAY_LENGTH(free_threaded));
  dlerror();
  py.minor_version = (int)strtol(py.Py_GetVersion() + strlen("3."), NULL, 10);
  return true;
}
