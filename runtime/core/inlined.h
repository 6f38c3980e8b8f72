#ifndef RUNTIME_CORE_INLINED_H
#define RUNTIME_CORE_INLINED_H

/* A helper of CPU and CUDA kernels. On the CPU it gets its caller's instruction set only by being
 * inlined. */
#ifdef __CUDACC__
#define INLINED static __device__ __forceinline__
#else
#define INLINED static inline __attribute__((always_inline))
#endif

#endif
