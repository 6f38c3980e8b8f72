/* A program with no op hook, which multiplies matrices whose columns are padded with NaN.
 *
 *   products sgemm|batched|ex|lt|dlsym|graph healthy|overflow|bad-input|bad-sum|beside-runtime */
#include "tests/cuda/gpu.h"

#include <cublasLt.h>
#include <cublas_v2.h>
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <tfc.h>

enum { SIZE = 4, PITCH = 8, FLOATS = SIZE * PITCH, REPEATS = 3 };
#define N CUBLAS_OP_N
#define F32 CUDA_R_32F

static float *a, *b, *c;
static const float one = 1;
static float beta;

static float *matrix(float value, int row, int column, float special) {
  float values[FLOATS], *on_device = gpu_allocate(sizeof values);
  for (int i = 0; i < FLOATS; i++)
    values[i] = i % PITCH >= SIZE ? NAN : i == column * PITCH + row ? special : value;
  gpu_write(on_device, values, sizeof values);
  return on_device;
}

static void multiply_lt(void) {
  cublasLtHandle_t handle;
  cublasLtMatmulDesc_t operation;
  cublasLtMatrixLayout_t all;
  MUST(cublasLtCreate(&handle));
  MUST(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, F32));
  MUST(cublasLtMatrixLayoutCreate(&all, F32, SIZE, SIZE, PITCH));
  MUST(cublasLtMatmul(handle, operation, &one, a, all, b, all, &beta, c, all, c, all, NULL, NULL, 0,
                      gpu_start()));
}

static void multiply_with(__typeof__(cublasSgemm) *gemm, cublasHandle_t handle) {
  MUST(gemm(handle, N, N, SIZE, SIZE, SIZE, &one, a, PITCH, b, PITCH, &beta, c, PITCH)); /* sgemm */
}

static void multiply_in_graph(cublasHandle_t handle) {
  CUgraph graph;
  CUgraphExec ready;
  multiply_with(cublasSgemm, handle);
  MUST(cuStreamBeginCapture(gpu_start(), CU_STREAM_CAPTURE_MODE_GLOBAL));
  multiply_with(cublasSgemm, handle);
  MUST(cuStreamEndCapture(gpu_start(), &graph));
  MUST(cuGraphInstantiate(&ready, graph, 0));
  MUST(cuGraphLaunch(ready, gpu_start()));
}

static void multiply(const char *way, cublasHandle_t handle) {
  if (!strcmp(way, "sgemm"))
    multiply_with(cublasSgemm, handle);
  else if (!strcmp(way, "batched"))
    MUST(cublasSgemmStridedBatched(handle, N, N, SIZE, SIZE / 2, SIZE, &one, a, PITCH, 0, b, PITCH,
                                   FLOATS / 2, &beta, c, PITCH, FLOATS / 2, 2));
  else if (!strcmp(way, "ex"))
    MUST(cublasGemmEx(handle, N, N, SIZE, SIZE, SIZE, &one, a, F32, PITCH, b, F32, PITCH, &beta, c,
                      F32, PITCH, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  else if (!strcmp(way, "lt"))
    multiply_lt();
  else if (!strcmp(way, "dlsym"))
    multiply_with(dlsym(dlopen("libcublas.so.13", RTLD_NOW), "cublasSgemm_v2"), handle);
  else
    multiply_in_graph(handle);
}

int main(int argc, char **argv) {
  cublasHandle_t handle;
  float result[FLOATS];
  MUST(argc != 3);
  const char *fault = argv[2];
  if (!strcmp(fault, "beside-runtime"))
    tfc_release(tfc_zeros(TFC_SHAPE(1)));
  beta = (float)!strcmp(fault, "bad-sum");
  a = matrix(1, 1, 0, !strcmp(fault, "overflow") ? 1e30F : !strcmp(fault, "bad-input") ? NAN : 1);
  b = matrix(1, 0, 2, 1e30F);
  c = matrix(beta ? 0 : NAN, 3, 3, NAN); /* with a beta of 0, it is not read */
  MUST(cublasCreate(&handle));
  MUST(cublasSetStream(handle, gpu_start()));
  for (int i = 0; i < REPEATS; i++)
    multiply(argv[1], handle);
  gpu_read(result, c, sizeof result);
  printf("%g %g\n", result[0], result[2 * PITCH + 1]);
  return 0;
}
