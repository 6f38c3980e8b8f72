/* The vocabulary that hooks, the agent and the report share. Traces store these numbers, so
 * each list only grows at its end. */
#ifndef COMMON_KINDS_H
#define COMMON_KINDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

/* Tensors of higher rank are reported as unwatched. */
#define MAX_RANK 16

enum dtype {
  DTYPE_OTHER, /* strings, handles and the like: cannot hold a non-finite number */
  DTYPE_F16,
  DTYPE_BF16,
  DTYPE_F32,
  DTYPE_F64,
  DTYPE_COMPLEX32,
  DTYPE_COMPLEX64,
  DTYPE_COMPLEX128,
  DTYPE_F8_E5M2,
  DTYPE_F8_E4M3FN,
  DTYPE_F8_E5M2FNUZ,
  DTYPE_F8_E4M3FNUZ,
  DTYPE_BOOL,
  DTYPE_U8,
  DTYPE_I8,
  DTYPE_I16,
  DTYPE_I32,
  DTYPE_I64,
  DTYPE_CARRIER, /* a container that cannot be read, such as a tensor list: lineage passes through
                  */
  DTYPE_COUNT,
};

enum device_type { DEVICE_CPU, DEVICE_CUDA, DEVICE_OTHER };

enum phase { PHASE_INPUT, PHASE_FORWARD, PHASE_BACKWARD, PHASE_OPTIMIZER, PHASE_COUNT };

enum frame_role {
  FRAME_USER,    /* the user's own code: the innermost such frame is the source of a finding */
  FRAME_LIBRARY, /* a package built on the framework: its innermost line is shown as well */
  FRAME_SYSTEM,  /* the framework, the standard library or libc */
};

struct dtype_info {
  const char *name;
  const char *numpy;    /* the .npy descriptor; NULL if NumPy lacks the type */
  uint8_t size;         /* of one element, in bytes; 0 if unknown */
  uint8_t parts;        /* floating-point numbers in one element: 0, 1, or 2 if complex */
  enum dtype part_type; /* the type of each of those */
  double largest;       /* finite value */
};

const struct dtype_info *dtype_info(enum dtype dtype);
/* Reads a real element, or one part of a complex one. */
double dtype_read(enum dtype dtype, const void *element);
const char *phase_name(enum phase phase);
const char *device_type_name(enum device_type type);

#endif
