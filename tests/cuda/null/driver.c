/* A driver that runs nothing. It counts what it is asked, and answers each scan with "finite". */
#include "agent/device/cuda/scan_job.h"
#include "tests/cuda/null/null.h"

#include <string.h>
#include <sys/mman.h>

#define PROCESSORS 108
#define MOST_BYTES_COPIED 4096 /* larger copies are dropped, so that no page gets touched */

/* The benchmark reads these. One thread at a time issues work. */
EXPORT struct { uint64_t kernels, queries, scans, scanned_tensors, scanned_bytes; } null_gpu_counts;

static char context, scan_kernel, other_kernel;

#define QUERY(name, parameters, answer)                                                            \
  EXPORT int name parameters {                                                                     \
    null_gpu_counts.queries++;                                                                     \
    answer;                                                                                        \
    return 0;                                                                                      \
  }

QUERY(cuDeviceGet, (int *device), *device = 0)
QUERY(cuCtxGetDevice, (int *device), *device = 0)
QUERY(cuDeviceGetAttribute, (int *value), *value = PROCESSORS)
QUERY(cuCtxGetCurrent, (void **current), *current = &context)
QUERY(cuCtxGetId, (void *of, unsigned long long *id), *id = !of || of == &context)
QUERY(cuFuncGetName, (const char **name), *name = "null_kernel")
QUERY(cuStreamIsCapturing, (void *stream, int *status), (void)stream; *status = 0)
QUERY(cuStreamGetCaptureInfo_v2, (void *stream, int *status), (void)stream; *status = 0)
QUERY(cuGetErrorName, (int error, const char **name), (void)error; *name = "null")
QUERY(cuDevicePrimaryCtxGetState, (int device, unsigned *flags, int *is_active), *flags = 0;
      *is_active = !device)
QUERY(cuDevicePrimaryCtxRetain, (void **primary), *primary = &context)
QUERY(cuMemHostGetDevicePointer_v2, (void **seen, void *address), *seen = address)

/* Its kernels take nothing. */
EXPORT int cuFuncGetParamInfo(void) {
  return 1;
}

SUCCEEDS(cuInit)
SUCCEEDS(cuDevicePrimaryCtxRelease_v2)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuCtxPushCurrent_v2)
SUCCEEDS(cuCtxPopCurrent_v2)
SUCCEEDS(cuCtxSynchronize)
SUCCEEDS(cuThreadExchangeStreamCaptureMode)
MAKES_HANDLE(cuStreamCreate)
SUCCEEDS(cuStreamSynchronize)
SUCCEEDS(cuStreamWaitEvent)
SUCCEEDS(cuStreamDestroy_v2)
MAKES_HANDLE(cuEventCreate)
SUCCEEDS(cuEventRecord)
MAKES_HANDLE(cuModuleLoadData)
SUCCEEDS(cuMemsetD8Async)
SUCCEEDS(cuMemsetD32Async)

/* Pinning brings the pages in. */
EXPORT int cuMemHostRegister_v2(void *memory, size_t bytes) {
  memset(memory, 0, bytes);
  return 0;
}

EXPORT int cuMemAlloc_v2(void **memory, size_t bytes) {
  *memory =
      mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return *memory == MAP_FAILED;
}

#define COPIES(name)                                                                               \
  EXPORT int name(void *to, const void *from, size_t bytes) {                                      \
    memmove(to, from, bytes <= MOST_BYTES_COPIED ? bytes : 0);                                     \
    return 0;                                                                                      \
  }

COPIES(cuMemcpyHtoDAsync_v2)
COPIES(cuMemcpyDtoHAsync_v2)
COPIES(cuMemcpyDtoDAsync_v2)

EXPORT int cuModuleGetFunction(void **kernel, void *module, const char *name) {
  (void)module;
  *kernel = strstr(name, "tfc_agent_scan") ? &scan_kernel : &other_kernel;
  return 0;
}

static void answer(const struct scan_many *job, unsigned blocks) {
  null_gpu_counts.scans++;
  for (const struct scan_item *item = job->items;; item++) {
    null_gpu_counts.scanned_tensors++;
    null_gpu_counts.scanned_bytes += item->count * item->size;
    __atomic_store_n(&job->memory.slots[item->slot].result, (uint64_t)SCAN_FINITE << 32,
                     __ATOMIC_RELEASE);
    if (item->end_block == blocks)
      return;
  }
}

EXPORT int cuLaunchKernel(void *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned x, unsigned y, unsigned z, unsigned shared, void *stream,
                          void **values) {
  (void)x, (void)y, (void)z, (void)shared, (void)stream;
  if (kernel == &scan_kernel)
    answer(values[0], grid_x * grid_y * grid_z);
  else
    null_gpu_counts.kernels++;
  return 0;
}
