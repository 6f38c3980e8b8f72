/* IDX, the format of MNIST: two zero bytes, an element type, a rank, 32-bit dimensions, and then
 * the elements. Everything is big-endian. */
#ifndef EXAMPLES_SUPPORT_IDX_H
#define EXAMPLES_SUPPORT_IDX_H

#include <stdbool.h>
#include <stdint.h>

#define IDX_MAX_RANK 4
#define IDX_MAX_BYTES (INT64_C(4) << 30)

typedef enum idx_type {
  IDX_UINT8 = 0x08,
  IDX_INT8 = 0x09,
  IDX_INT16 = 0x0b,
  IDX_INT32 = 0x0c,
  IDX_FLOAT32 = 0x0d,
  IDX_FLOAT64 = 0x0e,
} idx_type;

typedef struct idx_array {
  idx_type type;
  int rank;
  int64_t dims[IDX_MAX_RANK];
  int64_t count;
  unsigned char *bytes; /* the caller frees them */
} idx_array;

typedef struct idx_problem {
  char text[256];
} idx_problem;

/* Reads a file, gzipped or not. On failure, says what is wrong with it and how to mend that. */
bool idx_read(const char *path, idx_array *array, idx_problem *problem);
double idx_value(const idx_array *array, int64_t index);

#endif
