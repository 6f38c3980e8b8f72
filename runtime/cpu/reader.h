/* Reads a strided, broadcast operand in row-major order. This lets every elementwise kernel be one
 * loop over packed arrays. */
#ifndef RUNTIME_CPU_READER_H
#define RUNTIME_CPU_READER_H

#include "runtime/cpu/kernels.h"

/* Elements per block: a few blocks fit the first-level cache. */
#define BLOCK 1024

typedef union block_buffer {
  float floats[BLOCK];
  int32_t integers[BLOCK];
  uint16_t halves[BLOCK];
} block_buffer;

typedef struct reader {
  const char *data;
  int64_t element_size, offset;
  int rank;
  struct {
    int64_t size, stride, index;
  } axes[TFC_MAX_RANK]; /* innermost first, and merged where they are evenly spaced */
} reader;

reader reader_open(const tfc_operand *operand, const tfc_operand *broadcast_to);
/* Copies the next `count` elements. */
void reader_copy(reader *from, void *to, int64_t count);

#define MAX_MAPPED_INPUTS 3
typedef void block_fn(const tfc_call *call, int64_t count, void *output, const void *const *inputs);

/* Computes output 0 block by block. */
tfc_status map_blocks(const tfc_call *call, block_fn *compute);

#endif
