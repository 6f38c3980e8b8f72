/* A call of a model, or a part of its backward pass, as one op of the agent's. Needs the GIL. */
#ifndef HOOKS_TORCH_GUARD_REGION_H
#define HOOKS_TORCH_GUARD_REGION_H

#include "hooks/torch/guard/model.h"

/* What an output is: one of the results, a buffer or, in a backward pass, the gradient of a tensor.
 */
struct output_source {
  py_object *tensor; /* NULL for a result; borrowed */
  ssize_t index;     /* among the results or the buffers */
};

struct guard_region {
  struct agent_op op;
  py_object *calls; /* a tuple of the capsules of those that may have made the outputs */
  GROWING_ARRAY(struct agent_view) inputs, outputs;
  GROWING_ARRAY(struct output_source) sources;
};

/* The op goes by the place of `call`. */
void guard_region_prepare(struct guard_region *region, const struct model_call *call,
                          enum phase phase, py_object *calls);
/* These skip what has no floating-point values. */
void guard_region_add_input(struct guard_region *region, const struct tensor *tensor,
                            uint32_t flags);
void guard_region_add_output(struct guard_region *region, const struct tensor *tensor,
                             uint32_t flags, struct output_source source);
void guard_region_begin(struct guard_region *region);
/* Ends the op, which may replay it, and frees its operands. Keeps any exception. */
void guard_region_end(struct guard_region *region);

#endif
