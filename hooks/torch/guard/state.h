/* What a call of a model depends on and may change, besides its arguments: generators, the
 * attributes and buffers of its modules, and the thread's modes. All of this needs the GIL, and
 * gives temporaries. */
#ifndef HOOKS_TORCH_GUARD_STATE_H
#define HOOKS_TORCH_GUARD_STATE_H

#include "hooks/torch/guard/model.h"

/* A set of generators has a bit each for PyTorch's on the CPU and on `gpu`, Python's and NumPy's.
 */
#define ALL_GENERATORS 15U
py_object *state_of_generators(unsigned generators, int32_t gpu);
void state_restore_generators(py_object *states, int32_t gpu);
unsigned state_moved_generators(py_object *states, int32_t gpu);

/* A list of pairs: the dict of a module's attributes or buffers, and a copy of it. */
py_object *state_of_attributes(py_object *module);
void state_restore_attributes(py_object *attributes);

/* Before a call that is to be a region. */
void state_keep(struct torch_thread *thread, struct model_call *call);

/* The thread's own autocast state and the like, while it has the call's. */
struct outer_modes {
  py_object *autocast_was_on[2], *autocast_types[2];
  py_object *cache_was_on, *grad_was_on, *threads_were_on;
  ssize_t pushed_modes;
};
struct outer_modes state_enter_modes(const struct model_call *call, bool has_gradients);
/* Between the two, for the backward pass. */
void state_switch_autocast_off(void);
void state_leave_modes(struct outer_modes outer);

#endif
