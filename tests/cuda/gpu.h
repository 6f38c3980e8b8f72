/* What test programs need of a GPU, or of the double. Any failure ends the program. */
#ifndef TESTS_CUDA_GPU_H
#define TESTS_CUDA_GPU_H

#include "tests/cuda/samples.h"

#include <cuda.h>

#define MUST(call) must((int)(call), #call)
void must(int status, const char *call);

/* Makes the first device's context current, and gives the stream that the rest use. */
CUstream gpu_start(void);
void *gpu_allocate(size_t bytes);
void gpu_write(void *to, const void *from, size_t bytes);
/* Waits. */
void gpu_read(void *to, const void *from, size_t bytes);
CUfunction gpu_add_kernel(void);

#endif
