/* Variables, and the other resources that handles point to. */
#ifndef HOOKS_TENSORFLOW_ABI_RESOURCES_H
#define HOOKS_TENSORFLOW_ABI_RESOURCES_H

#include "hooks/tensorflow/abi/tensors.h"

/* An address that tells the resource from others, and must not be followed. NULL if the resource
 * does not exist. */
const void *tf_resource_identity(tf_context *context, const struct tf_tensor *handle);

/* Call after an AssignVariableOp, which shows where in a variable its value lies. */
void tf_variable_learn(tf_context *context);

struct tf_variable {
  const void *identity;
  struct tf_buffer *held; /* NULL if the variable has no value yet */
  int dtype;
};

/* Views the variable that an input refers to, and holds its buffer, since another thread may assign
 * to it at any time. Release that before the kernel runs, or the kernel will copy it. Returns false
 * if the input is not a variable. */
bool tf_variable_view(tf_context *context, int input, bool is_reference,
                      struct tf_variable *variable, struct agent_view *view,
                      int64_t shape[MAX_RANK]);

/* Whether `buffer` is the value of the variable that `handle` points to. It takes no lock. */
bool tf_variable_holds(tf_context *context, const struct tf_tensor *handle,
                       const struct tf_buffer *buffer);

#endif
