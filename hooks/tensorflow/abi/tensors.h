/* TensorFlow's tensors as the agent's views. */
#ifndef HOOKS_TENSORFLOW_ABI_TENSORS_H
#define HOOKS_TENSORFLOW_ABI_TENSORS_H

#include "hooks/tensorflow/abi/api.h"

enum { TF_RESOURCE = 20, TF_VARIANT = 21 };

/* The view borrows `shape`. Variants and resource handles become containers. */
void tf_tensor_view(const struct tf_tensor *tensor, struct agent_view *view,
                    int64_t shape[MAX_RANK]);
/* Keeps a buffer alive, and so keeps kernels from reusing it for their output. */
void tf_buffer_hold(struct tf_buffer *buffer);
void tf_buffer_release(struct tf_buffer *buffer);

#endif
