#include "runtime/cuda/launch.h"

/* Enough to fill any GPU. Kernels loop over what is left. */
#define MAX_BLOCKS 8192
#define LONGEST_ROW_FOR_A_WARP 512

kernel_arguments arguments_of(const tfc_call *call) {
  const stream *own = stream_of_op();
  const tfc_site *site = site_of_op();
  kernel_arguments job = {.count = count_of(&call->outputs[0]),
                          .input_dtype = call->input_count ? call->inputs[0].dtype : TFC_FLOAT32,
                          .output_dtype = call->outputs[0].dtype,
                          .attributes = *attributes_of(call),
                          .fault = own->fault,
                          .fault_claim = (int32_t *)own->fault_claim,
                          .fault_site = {.op = (int32_t)call->op->index,
                                         .file = site ? site->file : NULL,
                                         .line = site ? site->line : 0}};
  for (uint32_t i = 0; i < call->output_count; i++)
    job.outputs[i] = call->outputs[i].data;
  for (uint32_t i = 0; i < call->input_count && i < KERNEL_INPUTS; i++)
    job.inputs[i] = call->inputs[i].data;
  for (uint32_t i = 0; i < call->scalar_count && i < 2; i++)
    job.scalars[i] = call->scalars[i];
  return job;
}

void broadcast_inputs(kernel_arguments *job, const tfc_operand *inputs, uint32_t count,
                      const tfc_operand *output) {
  bool all_packed = true;
  int64_t packed_stride = 1;
  for (int axis = output->rank - 1; axis >= 0; packed_stride *= output->shape[axis--]) {
    job->shape[axis] = output->shape[axis];
    for (uint32_t i = 0; i < count; i++) {
      int own = axis - (output->rank - inputs[i].rank);
      job->strides[i][axis] = own >= 0 && inputs[i].shape[own] != 1 ? inputs[i].strides[own] : 0;
      all_packed &= job->strides[i][axis] == packed_stride || output->shape[axis] == 1;
    }
  }
  job->rank = all_packed ? 0 : output->rank;
}

image_sizes image_sizes_of(const tfc_operand *images, const tfc_operand *features) {
  return (image_sizes){images->shape[1], images->shape[2], images->shape[3], features->shape[1],
                       features->shape[2]};
}

static tfc_status launch_grid(int kernel, kernel_arguments *job, int64_t blocks, unsigned threads) {
  const stream *own = stream_of_op();
  if (!blocks)
    return TFC_OK;
  return DRIVER_CALL(cuLaunchKernel, driver_kernel(own->device, kernel),
                     (unsigned)smaller(blocks, MAX_BLOCKS), 1, 1, threads, 1, 1, 0, own->handle,
                     (void *[]){job}, NULL);
}

tfc_status launch_items(int kernel, kernel_arguments *job) {
  return launch_grid(kernel, job, (job->count + KERNEL_THREADS - 1) / KERNEL_THREADS,
                     KERNEL_THREADS);
}

tfc_status launch_rows(int kernel, kernel_arguments *job) {
  bool is_short = job->attributes.span.size <= LONGEST_ROW_FOR_A_WARP;
  return launch_grid(kernel, job, job->count, is_short ? WARP_THREADS : KERNEL_THREADS);
}

tfc_status zero_output(const tfc_call *call) {
  const tfc_operand *output = &call->outputs[0];
  if (!output->storage_bytes)
    return TFC_OK;
  return DRIVER_CALL(cuMemsetD8Async, (CUdeviceptr)output->data, 0, output->storage_bytes,
                     stream_of_op()->handle);
}
