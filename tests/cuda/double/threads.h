/* Runs a kernel that was compiled for the host. */
#ifndef TESTS_CUDA_DOUBLE_THREADS_H
#define TESTS_CUDA_DOUBLE_THREADS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SIMT_MAX_ARGUMENT 4096
#define SIMT_MAX_THREADS 256

/* Grids and blocks have one dimension. */
extern struct simt_place {
  struct {
    unsigned x;
  } thread, block, threads, blocks;
} simt_place;

void simt_barrier(void);
uint64_t simt_shuffle_down(uint64_t value, unsigned distance);
__attribute__((noreturn)) void simt_fail(const char *what);

/* The kernel takes one struct of more than 16 bytes or, if `argument_bytes` is 0, up to six 64-bit
 * integers and pointers. `argument` has SIMT_MAX_ARGUMENT bytes. */
void simt_run(void *kernel, const void *argument, size_t argument_bytes, unsigned blocks,
              unsigned threads);

#ifdef __cplusplus
}
#endif
#endif
