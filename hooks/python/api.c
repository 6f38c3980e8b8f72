#include "hooks/python/api.h"

#include "common/kinds.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

struct python_api py;

const char *bind_symbols(void *library, const struct symbol_binding *bindings, size_t count) {
  const char *missing = NULL;
  for (size_t i = 0; i < count; i++) {
    void *address = dlsym(library, bindings[i].name);
    if (address)
      memcpy(bindings[i].pointer, &address, sizeof address);
    else if (!missing)
      missing = bindings[i].name;
  }
  if (missing)
    dlerror(); /* or the host would take our failure for its own */
  return missing;
}

bool python_api_bind(void) {
#define BINDING(result, name, parameters) {#name, &py.name},
  static const struct symbol_binding functions[] = {PYTHON_FUNCTIONS(BINDING)};
  static const struct symbol_binding renamed_in_3_13[] = {{"_Py_IsFinalizing", &py.Py_IsFinalizing},
                                                          {"Py_IsFinalizing", &py.Py_IsFinalizing}};
  if (py.minor_version)
    return true;
  /* Most processes hold no Python: one look-up tells. */
  if (bind_symbols(RTLD_DEFAULT, functions, 1) ||
      bind_symbols(RTLD_DEFAULT, functions, ARRAY_LENGTH(functions)))
    return false;
  bind_symbols(RTLD_DEFAULT, renamed_in_3_13, ARRAY_LENGTH(renamed_in_3_13));
  if (!py.Py_IsFinalizing)
    return false;
  py.minor_version = (int)strtol(py.Py_GetVersion() + strlen("3."), NULL, 10);
  return true;
}
