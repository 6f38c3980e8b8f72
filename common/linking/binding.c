#include "common/linking/binding.h"

#include <dlfcn.h>
#include <string.h>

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
