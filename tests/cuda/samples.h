/* The argument of the kernels in samples.cu. */
#ifndef TESTS_CUDA_SAMPLES_H
#define TESTS_CUDA_SAMPLES_H

#include <stdint.h>

struct addition {
  float *values;
  int64_t count;
  float amount;
};

#define ADD_KERNEL "_ZN7samples3addIfEEv8addition"

#endif
