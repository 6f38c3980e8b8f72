/* PyTorch's default random number generators. All of this needs the GIL, and gives temporaries. */
#ifndef HOOKS_TORCH_COMPILE_GENERATORS_H
#define HOOKS_TORCH_COMPILE_GENERATORS_H

#include "hooks/kit/calls.h"

/* The CPU's, and each GPU's once CUDA has started. */
py_object *generators_all(void);
py_object *generators_states(py_object *generators);
void generators_restore(py_object *generators, py_object *states);
/* A list of those whose state is no longer that in `states`. */
py_object *generators_moved_since(py_object *generators, py_object *states);

#endif
