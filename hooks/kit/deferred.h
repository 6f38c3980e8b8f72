/* Work that needs the GIL, asked for by code that must not wait for it. A framework's bindings take
 * the GIL back as each op returns: the work runs then, on the same thread, under the same frames.
 */
#ifndef HOOKS_KIT_DEFERRED_H
#define HOOKS_KIT_DEFERRED_H

#include <stdbool.h>

/* Deferred work runs when this library, a dlopen handle, takes the GIL back. */
bool python_defer_through(void *bindings);

/* `work` must run no Python code. The collector is off while it runs, and an exception that it
 * leaves is dropped. Asking twice runs it once. */
void python_defer(void (*work)(void));

/* Raises FloatingPointError at the interpreter's next chance: in this thread if it runs Python, or
 * else in the main thread. Does nothing while an earlier one is on its way. */
void python_raise_soon(const char *message);
/* The same for a library that has no deferral. Returns false if it cannot be done. */
bool python_raise_if_main_thread(const char *message);
/* For code that has the GIL and no caller to raise into: the exception that is set, such as a
 * Ctrl-C, is raised in this thread at the interpreter's next chance. */
void python_postpone_exception(void);

#endif
