/* A kernel with a C++ name, as a program's own would have. */
#include "tests/cuda/samples.h"

namespace samples {

template <class Number> __global__ void add(addition job) {
  int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i < job.count)
    job.values[i] += (Number)job.amount;
}

template __global__ void add<float>(addition);

} // namespace samples
