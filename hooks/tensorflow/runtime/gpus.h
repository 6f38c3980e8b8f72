/* TensorFlow runs all kernels of a GPU on one stream, and no function of its C API names that. So
 * the stream is learnt from the first kernel that launches anything, and checked at every later
 * one. If the check fails, the GPU goes unwatched, with a warning. */
#ifndef HOOKS_TENSORFLOW_RUNTIME_GPUS_H
#define HOOKS_TENSORFLOW_RUNTIME_GPUS_H

#include "agent/api/device.h"
#include "hooks/tensorflow/runtime/kernels.h"

struct gpu {
  const void *_Atomic device; /* BaseGPUDevice */
  void *_Atomic stream; /* NULL until it is learnt, as TensorFlow never uses the default one */
  uint32_t index;
  atomic_uint silent_kernels;
};

/* NULL if GPUs are not being watched, which has been said. */
struct gpu *gpu_of(const void *device, tf_context *context);
/* After a kernel's Compute, with what it launched. */
void gpu_check_launches(struct gpu *gpu, const struct kernel *kernel,
                        const struct agent_stream_log *log);

/* Moves the view of a kernel's operand to the GPU, unless the kernel keeps it in host memory. */
enum operand_side { OPERAND_INPUT, OPERAND_OUTPUT, OPERAND_VARIABLE };
void gpu_place_view(const struct gpu *gpu, tf_context *context, enum operand_side side, int index,
                    struct agent_view *view);

/* The same for a tensor outside any kernel, on a device named as ".../device:GPU:1", or with NULL
 * on the only GPU in use. Returns false if that is not being watched. */
bool gpu_place_loose_view(const char *device_name, struct agent_view *view);
/* The tensor in GPU memory behind a handle, or NULL. */
const struct tf_tensor *gpu_tensor_of(tf_handle *handle);

#endif
