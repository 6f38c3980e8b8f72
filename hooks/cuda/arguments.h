/* Reads the arguments of a launch, whose types the driver does not know. */
#ifndef HOOKS_CUDA_ARGUMENTS_H
#define HOOKS_CUDA_ARGUMENTS_H

#include <cuda.h>
#include <stdint.h>

#define MAX_ARGUMENT_WORDS 512

/* Gives each aligned word, since a struct that is passed by value may hold pointers anywhere. */
size_t cuda_argument_words(CUfunction kernel, void **values, void **extra,
                           uint64_t words[MAX_ARGUMENT_WORDS]);

#endif
