/* The host's own CUDA driver. The agent never loads one, and never makes a context. */
#ifndef AGENT_DEVICE_CUDA_DRIVER_H
#define AGENT_DEVICE_CUDA_DRIVER_H

#include <cuda.h>
#include <stdbool.h>

#define DRIVER_FUNCTIONS(X)                                                                        \
  X(cuGetErrorName)                                                                                \
  X(cuDeviceGet)                                                                                   \
  X(cuDeviceGetAttribute)                                                                          \
  X(cuDevicePrimaryCtxGetState)                                                                    \
  X(cuDevicePrimaryCtxRetain)                                                                      \
  X(cuDevicePrimaryCtxRelease_v2)                                                                  \
  X(cuCtxGetCurrent)                                                                               \
  X(cuCtxGetDevice)                                                                                \
  X(cuCtxPushCurrent_v2)                                                                           \
  X(cuCtxPopCurrent_v2)                                                                            \
  X(cuThreadExchangeStreamCaptureMode)                                                             \
  X(cuStreamIsCapturing)                                                                           \
  X(cuStreamCreate)                                                                                \
  X(cuStreamSynchronize)                                                                           \
  X(cuStreamDestroy_v2)                                                                            \
  X(cuModuleLoadData)                                                                              \
  X(cuModuleGetFunction)                                                                           \
  X(cuMemAlloc_v2)                                                                                 \
  X(cuMemcpyDtoHAsync_v2)                                                                          \
  X(cuMemsetD32Async)                                                                              \
  X(cuMemsetD8Async)                                                                               \
  X(cuMemHostRegister_v2)                                                                          \
  X(cuMemHostGetDevicePointer_v2)                                                                  \
  X(cuLaunchKernel)

#define DECLARE_POINTER(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
extern struct driver {
  DRIVER_FUNCTIONS(DECLARE_POINTER)
  DECLARE_POINTER(cuCtxGetId) /* NULL before CUDA 12 */
  /* NULL before CUDA 11.3. Newer headers declare only a later form. */
  CUresult (*cuStreamGetCaptureInfo_v2)(CUstream, CUstreamCaptureStatus *, cuuint64_t *id,
                                        CUgraph *, const CUgraphNode **, size_t *);
} driver;

/* False, with a warning, if the process has no driver that will do. */
bool driver_bind(void);
/* Such an error lasts, and the context runs nothing more. */
bool driver_says_kernel_failed(CUresult result);
/* Warns that a GPU goes unwatched because `call` failed. Returns whether it succeeded. */
bool driver_check(CUresult result, const char *call);
#define DRIVER_CALL(name, ...) driver_check(driver.name(__VA_ARGS__), #name)

#endif
