/* A module that brings cuBLAS in privately, as a Python extension does. */
#include <cublas_v2.h>
#include <cuda.h>

__attribute__((visibility("default"))) int overflow(void) {
  const float large = 1e30F, one = 1, zero = 0;
  CUcontext context;
  CUdeviceptr memory;
  cublasHandle_t handle;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
      cuMemAlloc(&memory, 2 * sizeof large) || cublasCreate(&handle) ||
      cuMemcpyHtoDAsync(memory, &large, sizeof large, NULL))
    return 1;
  float *x = (float *)memory;
  return cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &one, x, 1, x, 1, &zero, x + 1,
                     1) ||
         cuCtxSynchronize();
}
