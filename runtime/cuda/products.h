/* The ops that are matrix products, through cuBLAS. */
#ifndef RUNTIME_CUDA_PRODUCTS_H
#define RUNTIME_CUDA_PRODUCTS_H

#include "runtime/core/backend.h"

kernel_fn cuda_matmul, cuda_conv2d, cuda_conv2d_backward_input, cuda_conv2d_backward_weight;

#endif
