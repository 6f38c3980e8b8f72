/* The null GPU: stand-ins that let PyPI's PyTorch and TensorFlow run their GPU code with no
 * GPU.
 *
 * runtime.c and blas.c are preloaded in place of the CUDA runtime and cuBLAS. Their kernels compute
 * nothing, but each is launched through the driver, as a real one is. That is either driver.c,
 * which is as fast as can be, or the double, on which copies, scans and sample kernels really run.
 *
 * Functions leave out the parameters that they do not read. All return 0 for success. */
#ifndef TESTS_CUDA_NULL_NULL_H
#define TESTS_CUDA_NULL_NULL_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

#define SUCCEEDS(name)                                                                             \
  EXPORT int name(void) {                                                                          \
    return 0;                                                                                      \
  }
#define ANSWERS(name, value)                                                                       \
  EXPORT int name(int *answer) {                                                                   \
    *answer = (value);                                                                             \
    return 0;                                                                                      \
  }
#define MAKES_HANDLE(name)                                                                         \
  EXPORT int name(void **handle) {                                                                 \
    *handle = null_handle();                                                                       \
    return 0;                                                                                      \
  }

static inline void *null_handle(void) {
  static atomic_uintptr_t last = 0x1000;
  return (void *)atomic_fetch_add(&last, 64);
}

/* Launches a kernel that does nothing. */
int null_launch(void *stream);

#endif
