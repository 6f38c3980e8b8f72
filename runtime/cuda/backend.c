/* The CUDA backend's memory, and how each op is queued. */
#include "runtime/cuda/launch.h"
#include "runtime/cuda/products.h"

#include <stdlib.h>

static tfc_status allocate(int device, size_t bytes, void **data) {
  TRY(driver_enter(device));
  return DRIVER_CALL(cuMemAlloc_v2, (CUdeviceptr *)data, bytes);
}

/* The driver waits for the kernels that may still use the block. */
static void release(int device, void *data) {
  if (driver_enter(device) == TFC_OK)
    driver.cuMemFree_v2((CUdeviceptr)data);
}

static tfc_status copy_to_host(int device, void *buffer, const void *data, size_t bytes) {
  void *handle;
  TRY(cuda_streams.begin(device, site_of_op(), &handle));
  TRY(DRIVER_CALL(cuMemcpyDtoHAsync_v2, buffer, (CUdeviceptr)data, bytes, handle));
  return cuda_streams.synchronize(device);
}

/* The driver has taken its own copy of ordinary host memory by the time it returns. */
static tfc_status upload(const tfc_call *call, const void *source) {
  const tfc_operand *to = &call->outputs[0];
  if (!to->storage_bytes)
    return TFC_OK;
  return DRIVER_CALL(cuMemcpyHtoDAsync_v2, (CUdeviceptr)to->data, source, to->storage_bytes,
                     call->stream);
}

static tfc_status run_import(const tfc_call *call) {
  return upload(call, attributes_of(call)->source);
}

static tfc_status run_elementwise(const tfc_call *call) {
  kernel_arguments job = arguments_of(call);
  broadcast_inputs(&job, call->inputs, call->input_count, &call->outputs[0]);
  return launch_items((int)call->op->index, &job);
}

/* Between two GPUs it goes through the host, which works whether or not they are peers. */
static tfc_status run_transfer(const tfc_call *call) {
  const tfc_operand *from = &call->inputs[0], *to = &call->outputs[0];
  if (from->device.type == TFC_DEVICE_CPU || !to->storage_bytes)
    return upload(call, from->data);
  void *staged = malloc(to->storage_bytes), *handle;
  if (!staged)
    return backend_fail(TFC_ERROR_OUT_OF_MEMORY, "out of host memory for a copy between GPUs");
  tfc_status status = copy_to_host(from->device.index, staged, from->data, to->storage_bytes);
  if (status == TFC_OK)
    status = cuda_streams.begin(to->device.index, site_of_op(), &handle);
  if (status == TFC_OK)
    status = upload(call, staged);
  free(staged);
  return status;
}

/* Ops with a thread for each element, which need something besides their operands. */
static tfc_status run_items(const tfc_call *call) {
  const tfc_operand *inputs = call->inputs, *output = &call->outputs[0];
  kernel_arguments job = arguments_of(call);
  axis_span span = job.attributes.span;
  switch ((op_id)call->op->index) {
  case OP_concat:
    for (int i = 0; i < 2; i++)
      job.extra.concat_sizes[i] = inputs[i].shape[span.axis] * span.inner;
    break;
  case OP_one_hot:
    job.extra.index_count = output->shape[output->rank - 1];
    break;
  case OP_embedding_backward:
    TRY(zero_output(call));
    job.count = span.size * EMBEDDING_SHARES;
    job.extra.index_count = count_of(&inputs[1]);
    break;
  case OP_max_pool2d:
  case OP_avg_pool2d:
    job.extra.images = image_sizes_of(inputs, output);
    break;
  case OP_max_pool2d_backward:
  case OP_avg_pool2d_backward:
    job.extra.images = image_sizes_of(output, inputs);
    break;
  case OP_sgd_update:
    job.extra.sgd = sgd_rule_of(call->scalars);
    break;
  case OP_adamw_update:
    job.extra.adamw = adamw_rule_of(call->scalars);
    break;
  default:
    break;
  }
  return launch_items((int)call->op->index, &job);
}

static tfc_status run_rows(const tfc_call *call) {
  kernel_arguments job = arguments_of(call);
  job.count = job.attributes.span.outer * job.attributes.span.inner;
  return launch_rows((int)call->op->index, &job);
}

/* The op's kernel leaves `width` floats for each row, which `reduction` makes into the output. */
static tfc_status run_rows_then(const tfc_call *call, op_id reduction, int64_t width) {
  kernel_arguments rows = arguments_of(call), total = rows;
  storage *parts;
  rows.count = rows.attributes.span.outer;
  TRY(stream_borrow(rows.count * width, &parts));
  total.inputs[0] = rows.outputs[0] = parts->data;
  total.attributes.span = (axis_span){.outer = 1, .size = rows.count, .inner = width};
  tfc_status status = launch_rows((int)call->op->index, &rows);
  if (status == TFC_OK)
    status = launch_rows(reduction, &total);
  storage_give_back(parts);
  return status;
}

static tfc_status run_cross_entropy(const tfc_call *call) {
  return run_rows_then(call, OP_mean, 1);
}

static tfc_status run_gain_gradient(const tfc_call *call) {
  return run_rows_then(call, OP_sum, attributes_of(call)->span.size);
}

static tfc_status run(const tfc_call *call) {
  static kernel_fn *const runners[OP_COUNT] = {
      [OP_import] = run_import,
      [OP_transfer] = run_transfer,
      [OP_sgd_update] = run_items,
      [OP_adamw_update] = run_items,
      [OP_sum] = run_rows,
      [OP_mean] = run_rows,
      [OP_sum_squares] = run_rows,
      [OP_argmax] = run_rows,
      [OP_max] = run_rows,
      [OP_max_backward] = run_rows,
      [OP_softmax] = run_rows,
      [OP_softmax_backward] = run_rows,
      [OP_log_softmax] = run_rows,
      [OP_log_softmax_backward] = run_rows,
      [OP_layer_norm] = run_rows,
      [OP_layer_norm_backward_input] = run_rows,
      [OP_layer_norm_backward_gain] = run_gain_gradient,
      [OP_cross_entropy] = run_cross_entropy,
      [OP_cross_entropy_backward] = run_rows,
      [OP_matmul] = cuda_matmul,
      [OP_conv2d] = cuda_conv2d,
      [OP_conv2d_backward_input] = cuda_conv2d_backward_input,
      [OP_conv2d_backward_weight] = cuda_conv2d_backward_weight,
  };
  if (runners[call->op->index])
    return runners[call->op->index](call);
  return call->op->traits & TFC_OP_ELEMENTWISE ? run_elementwise(call) : run_items(call);
}

#define KERNEL_ENTRY(name, traits) [OP_##name] = run,

const backend cuda_backend = {
    .count_devices = driver_count_devices,
    .open = driver_open,
    .allocate = allocate,
    .release = release,
    .copy_to_host = copy_to_host,
    .streams = &cuda_streams,
    .kernels = {OPS_WITH_KERNELS(KERNEL_ENTRY)},
};
