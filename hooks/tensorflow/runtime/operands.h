/* The inputs and outputs of one run of a kernel, as views. */
#ifndef HOOKS_TENSORFLOW_RUNTIME_OPERANDS_H
#define HOOKS_TENSORFLOW_RUNTIME_OPERANDS_H

#include "hooks/tensorflow/abi/resources.h"
#include "hooks/tensorflow/runtime/gpus.h"
#include "hooks/tensorflow/runtime/kernels.h"

#define INLINE_OPERANDS 12

/* What goes with each view. Both views of a variable have its input's as their handle. */
struct operand {
  int64_t shape[MAX_RANK];
  struct tf_buffer *held;
  const void *variable_identity;
  int dtype; /* of a variable, as TensorFlow numbers it */
  int index; /* among the kernel's inputs or outputs; for a variable, among the inputs */
  bool is_variable, is_reference, had_value;
};

/* Inputs, then outputs, in the same two arrays. */
struct operands {
  const struct gpu *gpu; /* NULL on the CPU; set by the caller */
  struct agent_view *views;
  struct operand *extras;
  uint32_t input_count, count;
  struct agent_view inline_views[INLINE_OPERANDS];
  struct operand inline_extras[INLINE_OPERANDS];
};

/* `channel` may be NULL: it is a further input, and an output of kernels that fill a pipeline.
 * Returns false, with nothing to finish, if there is no memory. */
bool operands_read_inputs(struct operands *operands, const struct kernel *kernel,
                          tf_context *context, const struct agent_view *channel);
/* Call between agent_op_begin and the kernel, so that it can update variables in place. */
void operands_release_variables(struct operands *operands, const struct kernel *kernel);
/* Call whether or not the kernel succeeded: it makes the inputs readable again. Variables that the
 * kernel may have written become outputs. */
void operands_read_outputs(struct operands *operands, const struct kernel *kernel,
                           tf_context *context, const struct agent_view *channel);
void operands_finish(struct operands *operands);

#endif
