/* The CUDA runtime, for one device. */
#include "tests/cuda/null/null.h"
#include "tests/cuda/samples.h"

#include <cuda.h>
#include <dlfcn.h>
#include <driver_types.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define MEMORY_BYTES (80ULL << 30)
#define PROCESSORS 108
#define VERSION 13020

extern const char samples_ptx[];
CUresult cuStreamGetCaptureInfo_v2(CUstream, CUstreamCaptureStatus *, cuuint64_t *, CUgraph *,
                                   const CUgraphNode **, size_t *);

/* The real runtime does not link the driver either, so the agent must see these look-ups. */
static void *find_in_driver(const char *name) {
  return dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
}

#define NAME_OF(function) #function
#define DRIVER(function, ...)                                                                      \
  ({                                                                                               \
    static __typeof__(function) *_Atomic found;                                                    \
    if (!found)                                                                                    \
      found = find_in_driver(NAME_OF(function));                                                   \
    (int)found(__VA_ARGS__);                                                                       \
  })

static CUcontext context;
static CUfunction idle_kernel;

static void start(void) {
  CUmodule module;
  DRIVER(cuInit, 0);
  DRIVER(cuDevicePrimaryCtxRetain, &context, 0);
  DRIVER(cuCtxSetCurrent, context);
  DRIVER(cuModuleLoadData, &module, samples_ptx);
  DRIVER(cuModuleGetFunction, &idle_kernel, module, ADD_KERNEL);
}

static int enter(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  static _Thread_local int has_entered;
  if (has_entered)
    return 0;
  has_entered = 1;
  pthread_once(&once, start);
  return DRIVER(cuCtxSetCurrent, context);
}

#define CALL(function, ...) (enter(), DRIVER(function, __VA_ARGS__))

/* ---- Devices ---- */

ANSWERS(cudaGetDeviceCount, 1)
ANSWERS(cudaGetDevice, 0)
ANSWERS(cudaDriverGetVersion, VERSION)
ANSWERS(cudaRuntimeGetVersion, VERSION)
SUCCEEDS(cudaGetLastError)
SUCCEEDS(cudaPeekAtLastError)

EXPORT int cudaSetDevice(void) {
  return enter();
}

EXPORT int cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
  *least = 0;
  *greatest = -5;
  return 0;
}

EXPORT int cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute) {
  *value = attribute == cudaDevAttrMultiProcessorCount ? PROCESSORS : 1024;
  return 0;
}

/* An A100's. */
EXPORT int cudaGetDeviceProperties(struct cudaDeviceProp *device) {
  *device = (struct cudaDeviceProp){.name = "Null GPU",
                                    .major = 8,
                                    .totalGlobalMem = MEMORY_BYTES,
                                    .multiProcessorCount = PROCESSORS,
                                    .warpSize = 32,
                                    .maxThreadsPerBlock = 1024,
                                    .maxThreadsPerMultiProcessor = 2048,
                                    .maxThreadsDim = {1024, 1024, 64},
                                    .maxGridSize = {INT32_MAX, 65535, 65535},
                                    .sharedMemPerBlock = 48 << 10,
                                    .sharedMemPerBlockOptin = 163 << 10,
                                    .sharedMemPerMultiprocessor = 164 << 10,
                                    .regsPerBlock = 65536,
                                    .regsPerMultiprocessor = 65536,
                                    .maxBlocksPerMultiProcessor = 32,
                                    .l2CacheSize = 40 << 20};
  return 0;
}

static int succeed(void) {
  return 0;
}

EXPORT int cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                            unsigned long long flags, int *status) {
  (void)version, (void)flags;
  enter();
  if (!(*function = find_in_driver(name)))
    *function = succeed;
  if (status)
    *status = 0;
  return 0;
}

/* ---- Kernels ---- */

ANSWERS(cudaOccupancyMaxActiveBlocksPerMultiprocessor, 4)
ANSWERS(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, 4)
SUCCEEDS(cudaFuncSetAttribute)
MAKES_HANDLE(__cudaGetKernel)

int null_launch(void *stream) {
  return CALL(cuLaunchKernel, idle_kernel, 1, 1, 1, 1, 1, 1, 0, stream,
              (void *[]){&(struct addition){0}}, NULL);
}

static _Thread_local void *configured_stream;

EXPORT int __cudaPushCallConfiguration(struct dim3 grid, struct dim3 block, size_t shared,
                                       void *stream) {
  (void)grid, (void)block, (void)shared;
  configured_stream = stream;
  return 0;
}

EXPORT int __cudaPopCallConfiguration(void *grid, void *block, size_t *shared, void **stream) {
  (void)grid, (void)block;
  *shared = 0;
  *stream = configured_stream;
  return 0;
}

EXPORT int cudaLaunchKernel(void *kernel, struct dim3 grid, struct dim3 block, void **values,
                            size_t shared, void *stream) {
  (void)kernel, (void)grid, (void)block, (void)values, (void)shared;
  return null_launch(stream);
}
EXPORT __typeof__(cudaLaunchKernel) __cudaLaunchKernel __attribute__((alias("cudaLaunchKernel")));

EXPORT int cudaLaunchKernelExC(const cudaLaunchConfig_t *config) {
  return null_launch(config->stream);
}

EXPORT int cudaFuncGetAttributes(struct cudaFuncAttributes *answer) {
  answer->maxThreadsPerBlock = 1024;
  answer->ptxVersion = answer->binaryVersion = 80;
  answer->sharedSizeBytes = 0;
  answer->numRegs = 32;
  return 0;
}

/* ---- Memory ---- */

SUCCEEDS(cudaFree)
SUCCEEDS(cudaFreeHost)
SUCCEEDS(cudaHostRegister)

/* It starts as zeros, since no kernel will write it. */
EXPORT int cudaMalloc(CUdeviceptr *memory, size_t bytes) {
  static CUstream own;
  if (CALL(cuMemAlloc, memory, bytes))
    return cudaErrorMemoryAllocation;
  if (!own)
    CALL(cuStreamCreate, &own, CU_STREAM_NON_BLOCKING);
  CALL(cuMemsetD8Async, *memory, 0, bytes, own);
  return CALL(cuStreamSynchronize, own);
}

EXPORT int cudaHostAlloc(void **memory, size_t bytes) {
  return (*memory = calloc(1, bytes + 1)) ? 0 : cudaErrorMemoryAllocation;
}

EXPORT int cudaMemsetAsync(CUdeviceptr to, int value, size_t bytes, CUstream stream) {
  return CALL(cuMemsetD8Async, to, value, bytes, stream);
}

EXPORT int cudaMemcpyAsync(void *to, void *from, size_t bytes, enum cudaMemcpyKind kind,
                           CUstream stream) {
  if (kind == cudaMemcpyHostToDevice)
    return CALL(cuMemcpyHtoDAsync, (CUdeviceptr)to, from, bytes, stream);
  if (kind == cudaMemcpyDeviceToHost)
    return CALL(cuMemcpyDtoHAsync, to, (CUdeviceptr)from, bytes, stream);
  return CALL(cuMemcpyDtoDAsync, (CUdeviceptr)to, (CUdeviceptr)from, bytes, stream);
}

EXPORT int cudaMemGetInfo(size_t *unused, size_t *total) {
  *unused = *total = MEMORY_BYTES;
  return 0;
}

EXPORT int cudaPointerGetAttributes(struct cudaPointerAttributes *answer) {
  memset(answer, 0, sizeof *answer);
  return 0;
}

/* ---- Streams and events ---- */

SUCCEEDS(cudaStreamDestroy)
SUCCEEDS(cudaEventDestroy)
SUCCEEDS(cudaEventQuery)

EXPORT int cudaStreamCreateWithFlags(CUstream *stream) {
  return CALL(cuStreamCreate, stream, CU_STREAM_NON_BLOCKING);
}
EXPORT int cudaStreamCreateWithPriority(CUstream *stream) {
  return cudaStreamCreateWithFlags(stream);
}
EXPORT int cudaStreamSynchronize(CUstream stream) {
  return CALL(cuStreamSynchronize, stream);
}
EXPORT int cudaStreamQuery(CUstream stream) {
  return cudaStreamSynchronize(stream);
}

EXPORT int cudaDeviceSynchronize(void) {
  enter();
  return ((__typeof__(cuCtxSynchronize) *)find_in_driver("cuCtxSynchronize"))();
}

EXPORT int cudaEventCreateWithFlags(CUevent *event) {
  return CALL(cuEventCreate, event, 0);
}
EXPORT int cudaEventRecord(CUevent event, CUstream stream) {
  return CALL(cuEventRecord, event, stream);
}
EXPORT int cudaEventRecordWithFlags(CUevent event, CUstream stream) {
  return cudaEventRecord(event, stream);
}
EXPORT int cudaEventSynchronize(void) {
  return cudaDeviceSynchronize();
}
EXPORT int cudaStreamWaitEvent(CUstream stream, CUevent event) {
  return CALL(cuStreamWaitEvent, stream, event, 0);
}

/* ---- Graphs ---- */

MAKES_HANDLE(cudaUserObjectCreate)
SUCCEEDS(cudaUserObjectRelease)
SUCCEEDS(cudaGraphRetainUserObject)

EXPORT int cudaThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  return CALL(cuThreadExchangeStreamCaptureMode, mode);
}
EXPORT int cudaStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return CALL(cuStreamBeginCapture, stream, mode);
}
EXPORT int cudaStreamEndCapture(CUstream stream, CUgraph *graph) {
  return CALL(cuStreamEndCapture, stream, graph);
}
EXPORT int cudaStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  return CALL(cuStreamIsCapturing, stream, status);
}
EXPORT int cudaStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                    CUgraph *graph) {
  return CALL(cuStreamGetCaptureInfo_v2, stream, status, id, graph, NULL, NULL);
}
EXPORT int cudaGraphInstantiateWithFlags(CUgraphExec *ready, CUgraph graph) {
  return CALL(cuGraphInstantiateWithFlags, ready, graph, 0);
}
EXPORT int cudaGraphInstantiate(CUgraphExec *ready, CUgraph graph) {
  return cudaGraphInstantiateWithFlags(ready, graph);
}
EXPORT int cudaGraphLaunch(CUgraphExec ready, CUstream stream) {
  return CALL(cuGraphLaunch, ready, stream);
}
EXPORT int cudaGraphDestroy(CUgraph graph) {
  return CALL(cuGraphDestroy, graph);
}
EXPORT int cudaGraphExecDestroy(CUgraphExec ready) {
  return CALL(cuGraphExecDestroy, ready);
}

EXPORT int cudaGraphGetNodes(CUgraph graph, void *nodes, size_t *count) {
  (void)graph, (void)nodes;
  *count = 1;
  return 0;
}

/* ---- TensorFlow finds these by name, in this library alone ---- */

SUCCEEDS(nvmlInit_v2)
SUCCEEDS(nvmlShutdown)

EXPORT int cudaGetDeviceProperties_v2(struct cudaDeviceProp *device) {
  struct cudaDeviceProp whole;
  cudaGetDeviceProperties(&whole);
  /* CUDA 12's struct has two more fields before most of these, so all that follow get one value. */
  for (size_t at = offsetof(struct cudaDeviceProp, regsPerBlock);
       at < offsetof(struct cudaDeviceProp, maxTexture1D) + 64; at += sizeof(int))
    memcpy((char *)&whole + at, &(int){1024}, sizeof(int));
  memcpy(device, &whole, sizeof whole / 2);
  return 0;
}
