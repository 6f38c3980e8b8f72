/* Finds the functions that the agent's own stand in front of, and has a say in dlsym(). */
#ifndef HOOKS_LINKING_LOOKUP_H
#define HOOKS_LINKING_LOOKUP_H

#include <stdbool.h>

typedef void *dlsym_function(void *handle, const char *name);

/* Returns a function to answer a call of dlsym() with, or NULL to leave it to libc. */
typedef dlsym_function *lookup_adviser(void *handle, const char *name);
#define LOOKUP_ADVISER(function)                                                                   \
  __attribute__((section("tfc_advisers"), used)) static lookup_adviser *const function##_entry =   \
      function

dlsym_function *real_dlsym(void);
/* A handle, or NULL. It is never closed, so that what is found through it stays valid. */
void *library_of(const void *address);
bool is_in_agent(const void *address);
/* Whether the code is that of a framework which has a hook of its own. */
bool is_in_framework(const void *address);

/* What the global scope would give without the agent, or NULL. */
void *lookup_global(const char *name);
/* What `caller` would have been linked to without the agent, or NULL. One process can hold several
 * libraries with the name. The answer is cached, so `name` must be a literal. Keeps errno. */
void *lookup_for_caller(const char *name, const void *caller);

/* Calls `visit` with a handle for each loaded object, until it returns true. Unlike a callback of
 * dl_iterate_phdr, it may use the loader. */
void each_library(bool (*visit)(void *library, void *context), void *context);

#endif
