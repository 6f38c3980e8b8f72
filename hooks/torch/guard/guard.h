/* TFC_SCAN=guard. A top-level call of a model is studied while it is watched. If running it again
 * would be safe, later calls and their backward passes are regions, and so is a plain optimizer's
 * step. This header is for the rest of the hook. */
#ifndef HOOKS_TORCH_GUARD_GUARD_H
#define HOOKS_TORCH_GUARD_GUARD_H

#include "hooks/torch/threads.h"

/* As training gets under way: starts to intercept calls of modules, when the GIL is next held. */
void guard_start_soon(void);
/* As `module` is imported. Returns true once there is nothing more to look for. */
bool guard_watch_compiler(const char *module);

/* If this is set, the op that the thread has just run must be noted, before it ends. */
extern atomic_bool guard_is_studying;
void guard_note_op(struct torch_thread *thread);
/* A custom autograd function, in a call that is being studied. */
void guard_note_function(struct torch_thread *thread, const char *name);

/* Returns whether the step is now a region. Needs the GIL. */
bool guard_begin_update(py_object *optimizer);
/* At the end of every step. */
void guard_end_update(struct torch_thread *thread);

#endif
