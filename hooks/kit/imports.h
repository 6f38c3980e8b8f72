/* Tells hooks of Python's imports, which is how they learn that a framework has been loaded.
 * Wrapping dlopen would do that too, but would break the caller's $ORIGIN look-up. */
#ifndef HOOKS_KIT_IMPORTS_H
#define HOOKS_KIT_IMPORTS_H

#include <stdatomic.h>
#include <stdbool.h>

/* Called with the GIL held as a module starts to be imported. Returns true once it needs no more
 * calls. Imports that it causes itself are not announced. It must leave no exception set. */
typedef bool python_import_callback(const char *module);

/* Call from a constructor. Returns false, doing nothing, in a process with no CPython. */
bool python_on_import(python_import_callback *callback);

/* For an interpreter that was running before the agent came: its main thread will announce the
 * frameworks that it has, and set `has_joined`. Returns false if it cannot be asked. */
bool python_join_late(atomic_bool *has_joined);

/* A dlsym handle for the library with this file name, or NULL if it is not loaded. If `path` is
 * not NULL it is set to where the library lies. */
void *python_loaded_library(const char *file_name, const char **path);

#endif
