/* Kernels that a program might bring. The first has a C++ name, and takes a struct. */
#include "tests/cuda/samples.h"

namespace samples {

template <class Number> __global__ void add(addition job) {
  int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < job.count)
    job.values[i] += (Number)job.amount;
}

template __global__ void add<float>(addition);

} // namespace samples

/* One that takes its tensors as Triton's do. */
extern "C" __global__ void divide(const float *x, const float *y, float *quotient, int64_t count) {
  int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count)
    quotient[i] = x[i] / y[i];
}
