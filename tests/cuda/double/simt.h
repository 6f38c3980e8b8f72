/* Enough of the CUDA language for a host C++ compiler. One block runs at a time, on one thread. */
#ifndef TESTS_CUDA_DOUBLE_SIMT_H
#define TESTS_CUDA_DOUBLE_SIMT_H

#include "tests/cuda/double/threads.h"

#include <string.h>

#define __global__ __attribute__((visibility("default")))
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __shared__ static
#define __launch_bounds__(...)
#define threadIdx simt_place.thread
#define blockIdx simt_place.block
#define blockDim simt_place.threads
#define gridDim simt_place.blocks
#define __syncthreads simt_barrier
#define __threadfence __sync_synchronize
#define __threadfence_system __sync_synchronize

struct alignas(16) uint4 {
  uint32_t x, y, z, w;
};

/* A GPU faults on a load that is not aligned, where x86 may not. */
template <class T> T __ldg(const T *address) {
  if ((uintptr_t)address % sizeof(T))
    simt_fail("a misaligned load");
  return *address;
}

template <class T> T __shfl_down_sync(unsigned lanes, T value, unsigned distance) {
  uint64_t bits = 0;
  if (lanes != ~0u)
    simt_fail("a shuffle of part of a warp");
  memcpy(&bits, &value, sizeof value);
  bits = simt_shuffle_down(bits, distance);
  memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T> T atomicExch(T *address, T value) {
  T old = *address;
  *address = value;
  return old;
}

template <class T> T atomicAdd(T *address, T value) {
  return atomicExch(address, T(*address + value));
}

template <class T> T atomicMax(T *address, T value) {
  return atomicExch(address, *address > value ? *address : value);
}

template <class T> T atomicCAS(T *address, T expected, T value) {
  return atomicExch(address, *address == expected ? value : *address);
}

#endif
