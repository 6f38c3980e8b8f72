#include "hooks/cuda/gemm.h"

#include "agent/api/process.h"
#include "hooks/cuda/calls.h"
#include "hooks/kit/sites.h"

static const struct agent_host host = {"cublas", .native_sites = true, .is_library = true};

static enum dtype dtype_of(cudaDataType type) {
  switch (type) {
  case CUDA_R_16F:
    return DTYPE_F16;
  case CUDA_R_16BF:
    return DTYPE_BF16;
  case CUDA_R_32F:
    return DTYPE_F32;
  case CUDA_R_64F:
    return DTYPE_F64;
  case CUDA_C_32F:
    return DTYPE_COMPLEX64;
  case CUDA_C_64F:
    return DTYPE_COMPLEX128;
  case CUDA_R_8F_E4M3:
    return DTYPE_F8_E4M3FN;
  case CUDA_R_8F_E5M2:
    return DTYPE_F8_E5M2;
  default:
    return DTYPE_OTHER;
  }
}

bool gemm_scalar_is_zero(const void *scalar, cudaDataType type) {
  const unsigned char *bytes = scalar;
  size_t size = scalar ? dtype_info(dtype_of(type))->size : 0;
  for (size_t i = 0; i < size; i++)
    if (bytes[i] & (i + 1 == size ? 0x7f : 0xff))
      return false;
  return true;
}

/* Beside a framework, a product's result is no sink: a loss scaler may well overflow it. */
bool gemm_is_wanted(const struct passage *passage) {
  if (agent_op_in_flight())
    return false;
  if (agent_has_framework() && !is_in_framework(passage->caller))
    agent_unwatched("cuBLAS calls that are made outside the framework's ops",
                    "a bad value is found when an op reads it");
  return !agent_has_framework();
}

/* Kernels that cannot be seen write this memory between products, so each sees it afresh,
 * as part of a storage of unknown size. */
static struct agent_view view_of(struct gemm *gemm, int which, uint64_t generation,
                                 uint32_t device) {
  const struct matrix *matrix = &gemm->matrices[which];
  int64_t *shape = gemm->shapes[which], *strides = gemm->strides[which];
  shape[0] = gemm->batch;
  shape[1] = matrix->rows;
  shape[2] = matrix->columns;
  strides[0] = matrix->batch_stride;
  strides[1] = matrix->is_row_major ? matrix->pitch : 1;
  strides[2] = matrix->is_row_major ? 1 : matrix->pitch;
  bool is_single = gemm->batch == 1;
  return (struct agent_view){
      .data = matrix->data,
      .shape = shape + is_single,
      .strides = strides + is_single,
      .storage = {(uintptr_t)matrix->data | !matrix->data, generation, UINT64_MAX},
      .stream = gemm->stream,
      .rank = 3 - is_single,
      .dtype = dtype_of(matrix->type),
      .device = DEVICE_CUDA,
      .device_index = device};
}

void gemm_begin(struct gemm *gemm, const struct passage *passage) {
  static _Atomic uint64_t products;
  uint64_t generation = ++products;
  uint32_t device = cuda_call_current_device();
  const void *added = gemm->matrices[GEMM_ADDED].data;
  for (int which = 0; which < GEMM_MATRICES; which++)
    gemm->views[which] = view_of(gemm, which, generation, device);
  if (added == gemm->matrices[GEMM_RESULT].data)
    gemm->views[GEMM_ADDED].flags = AGENT_VIEW_MUTABLE;
  gemm->views[GEMM_RESULT].flags = AGENT_VIEW_RESULT;
  agent_site script = python_site();
  gemm->op = (struct agent_op){
      .host = &host,
      .type = {agent_name_of(passage->route->symbol), AGENT_FAMILY_MATMUL, 0},
      .phase = PHASE_FORWARD,
      .site = script ? script : agent_site_of_address(passage->caller),
      .inputs = gemm->views,
      .input_count = added ? 3 : 2,
      .outputs = &gemm->views[GEMM_RESULT],
  };
  agent_op_begin(&gemm->op);
}

int gemm_end(struct gemm *gemm, int status) {
  gemm->op.output_count = status == 0;
  if (agent_op_end(&gemm->op) == AGENT_STOP)
    agent_stop_process();
  return status;
}
