/* Calls into a library that is not linked. */
#ifndef COMMON_LINKING_BINDING_H
#define COMMON_LINKING_BINDING_H

#include <stddef.h>

struct symbol_binding {
  const char *name;
  void *pointer; /* the address of the pointer to fill */
};

/* `library` is a dlopen handle or RTLD_DEFAULT. Binds all that it can, and returns the first
 * missing name or NULL. */
const char *bind_symbols(void *library, const struct symbol_binding *bindings, size_t count);

#endif
