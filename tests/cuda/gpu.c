#include "tests/cuda/gpu.h"

#include <stdio.h>
#include <stdlib.h>

extern const char samples_ptx[];

void must(int status, const char *call) {
  if (!status)
    return;
  fprintf(stderr, "%s failed with %d\n", call, status);
  exit(3);
}

CUstream gpu_start(void) {
  static CUcontext context;
  static CUstream stream;
  CUdevice device;
  if (!context) {
    MUST(cuInit(0));
    MUST(cuDeviceGet(&device, 0));
    MUST(cuDevicePrimaryCtxRetain(&context, device));
  }
  MUST(cuCtxSetCurrent(context));
  if (!stream)
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
  return stream;
}

void *gpu_allocate(size_t bytes) {
  CUdeviceptr address;
  gpu_start();
  MUST(cuMemAlloc(&address, bytes));
  return (void *)address;
}

void gpu_write(void *to, const void *from, size_t bytes) {
  MUST(cuMemcpyHtoDAsync((CUdeviceptr)to, from, bytes, gpu_start()));
}

void gpu_read(void *to, const void *from, size_t bytes) {
  MUST(cuMemcpyDtoHAsync(to, (CUdeviceptr)from, bytes, gpu_start()));
  MUST(cuStreamSynchronize(gpu_start()));
}

CUfunction gpu_add_kernel(void) {
  CUmodule module;
  CUfunction function;
  gpu_start();
  MUST(cuModuleLoadData(&module, samples_ptx));
  MUST(cuModuleGetFunction(&function, module, ADD_KERNEL));
  return function;
}
