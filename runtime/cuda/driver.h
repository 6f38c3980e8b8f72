/* The CUDA driver, loaded at run time so that one build runs with or without a GPU. */
#ifndef RUNTIME_CUDA_DRIVER_H
#define RUNTIME_CUDA_DRIVER_H

#include "runtime/core/backend.h"

#include <cuda.h>

#define DRIVER_FUNCTIONS(X)                                                                        \
  X(cuInit)                                                                                        \
  X(cuGetErrorName)                                                                                \
  X(cuDeviceGet)                                                                                   \
  X(cuDeviceGetCount)                                                                              \
  X(cuDevicePrimaryCtxRetain)                                                                      \
  X(cuCtxSetCurrent)                                                                               \
  X(cuModuleLoadData)                                                                              \
  X(cuModuleGetFunction)                                                                           \
  X(cuLaunchKernel)                                                                                \
  X(cuMemAlloc_v2)                                                                                 \
  X(cuMemFree_v2)                                                                                  \
  X(cuMemHostAlloc)                                                                                \
  X(cuMemcpyHtoDAsync_v2)                                                                          \
  X(cuMemcpyDtoHAsync_v2)                                                                          \
  X(cuMemsetD8Async)                                                                               \
  X(cuStreamCreate)                                                                                \
  X(cuStreamSynchronize)                                                                           \
  X(cuStreamWaitEvent)                                                                             \
  X(cuEventCreate)                                                                                 \
  X(cuEventRecord)

#define DECLARE_POINTER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
extern struct driver { DRIVER_FUNCTIONS(DECLARE_POINTER) } driver;

/* Kernels that are steps of an op. They are numbered after those that have an op's name. */
#define HELPER_KERNELS(ROW) ROW(gather_patches, 0) ROW(scatter_patches, 0)
#define KERNEL_ENUMERATOR(name, traits) KERNEL_##name,
enum { LAST_OP_KERNEL = OP_COUNT - 1, HELPER_KERNELS(KERNEL_ENUMERATOR) KERNEL_COUNT };

tfc_status driver_count_devices(int *count);
tfc_status driver_open(int device);
/* Makes the context of an open device current. */
tfc_status driver_enter(int device);
CUfunction driver_kernel(int device, int kernel);

/* Fails as a backend does, naming the call and the driver's error. */
tfc_status driver_check(CUresult result, const char *call);
#define DRIVER_CALL(name, ...) driver_check(driver.name(__VA_ARGS__), #name)

#define TRY(step)                                                                                  \
  do {                                                                                             \
    tfc_status tried = (step);                                                                     \
    if (tried != TFC_OK)                                                                           \
      return tried;                                                                                \
  } while (0)

#endif
