/* Queues kernels on the stream of the op in hand. */
#ifndef RUNTIME_CUDA_LAUNCH_H
#define RUNTIME_CUDA_LAUNCH_H

#include "runtime/cuda/streams.h"

/* The call's own operands, scalars and attributes, with an item for each element of output 0. */
kernel_arguments arguments_of(const tfc_call *call);
/* Lets the kernel read `inputs` through their strides, broadcast to `output`. */
void broadcast_inputs(kernel_arguments *job, const tfc_operand *inputs, uint32_t count,
                      const tfc_operand *output);
image_sizes image_sizes_of(const tfc_operand *images, const tfc_operand *features);

tfc_status launch_items(int kernel, kernel_arguments *job);
/* A block for each item, with enough threads for attributes.span.size. */
tfc_status launch_rows(int kernel, kernel_arguments *job);
tfc_status zero_output(const tfc_call *call);

#endif
