/* A program on the CUDA runtime, which does not run on the double. */
#include <stdio.h>

__global__ void count(int *total) {
  atomicAdd(total, 1);
}

int main() {
  int *total, result = 0;
  cudaMalloc(&total, sizeof *total);
  cudaMemcpy(total, &result, sizeof result, cudaMemcpyHostToDevice);
  for (int i = 0; i < 5; i++)
    count<<<2, 32>>>(total); /* launch */
  cudaMemcpy(&result, total, sizeof result, cudaMemcpyDeviceToHost);
  printf("%d\n", result);
  return cudaGetLastError();
}
