/* How kernels share out their work. No kernel adds floats atomically, so results repeat exactly. */
#ifndef RUNTIME_CUDA_THREADS_CUH
#define RUNTIME_CUDA_THREADS_CUH

#include "runtime/core/formulas.h"
#include "runtime/cuda/arguments.h"

#define KERNEL(name) extern "C" __global__ void tfc_##name(const kernel_arguments job)

/* A thread for each item, or a block for each, whose threads then share a row. */
#define EACH_ITEM(i)                                                                               \
  for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < job.count;                  \
       i += (int64_t)gridDim.x * blockDim.x)
#define EACH_ROW(row) for (int64_t row = blockIdx.x; row < job.count; row += gridDim.x)
#define EACH_COLUMN(i, size) for (int64_t i = threadIdx.x; i < (size); i += blockDim.x)

#define FLOATS_IN(n) ((const float *)job.inputs[n])
#define INDICES_IN(n) ((const int32_t *)job.inputs[n])
#define FLOATS_OUT(n) ((float *)job.outputs[n])

/* Every thread of the block must call it, and each gets the result. */
template <class Value, class Combine> INLINED Value across_block(Value value, Combine combine) {
  __shared__ Value of_warp[KERNEL_THREADS / WARP_THREADS];
  for (int distance = WARP_THREADS / 2; distance; distance /= 2)
    value = combine(value, __shfl_down_sync(~0u, value, distance));
  __syncthreads(); /* the last call's result has been read */
  if (threadIdx.x % WARP_THREADS == 0)
    of_warp[threadIdx.x / WARP_THREADS] = value;
  __syncthreads();
  value = of_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / WARP_THREADS; warp++)
    value = combine(value, of_warp[warp]);
  return value;
}

template <class Term> INLINED double block_sum(int64_t size, Term term) {
  double total = 0;
  EACH_COLUMN (i, size)
    total += term(i);
  return across_block(total, [](double a, double b) { return a + b; });
}

INLINED bool index_is_valid(const kernel_arguments &job, int32_t index, int64_t position,
                            int64_t limit) {
  if (index >= 0 && index < limit)
    return true;
  if (atomicCAS(job.fault_claim, 0, 1) == 0) {
    index_fault fault = job.fault_site;
    fault.index = index;
    fault.position = position;
    fault.limit = limit;
    *job.fault = fault;
    __threadfence_system();
    *(volatile int32_t *)&job.fault->is_set = 1;
  }
  return false;
}

#endif
