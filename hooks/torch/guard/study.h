/* Watches one call of a model op by op, to learn whether running it again would be safe. */
#ifndef HOOKS_TORCH_GUARD_STUDY_H
#define HOOKS_TORCH_GUARD_STUDY_H

#include "hooks/torch/guard/model.h"

/* Runs the call, and returns a new reference to its result. Needs the GIL. */
py_object *study_call(struct torch_thread *thread, py_object *capsule, py_object *all_arguments,
                      py_object *keywords);

#endif
