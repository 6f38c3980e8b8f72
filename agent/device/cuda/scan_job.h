/* What the host and the scan kernel say to each other. Compiled as C and as CUDA. */
#ifndef AGENT_DEVICE_CUDA_SCAN_JOB_H
#define AGENT_DEVICE_CUDA_SCAN_JOB_H

#include <stdint.h>

#define SCAN_THREADS 256
#define SCAN_VECTOR_BYTES 16
#define SCAN_LOADS_IN_FLIGHT 4
#define SCAN_MAX_AXES 17 /* MAX_RANK, and one for the parts of a complex number */
#define SCAN_MAX_OPERANDS 8
#define SCAN_SLOTS 32768
#define SCAN_SWITCHES 4096 /* one for each graph */
/* A launch's arguments may take 4 KB, and cost time by their size. */
#define SCAN_FEW_ITEMS 4
#define SCAN_MANY_ITEMS 100

/* Snapshot buffers are host memory in which the kernel keeps the operands of a birth. */
#define SCAN_SMALL_BUFFERS 16
#define SCAN_BUFFERS (SCAN_SMALL_BUFFERS + 2)
#define SCAN_NOT_KEPT UINT64_MAX

/* In the order of the bits of enum value_class. */
enum { SCAN_NAN, SCAN_POS_INF, SCAN_NEG_INF, SCAN_CLASSES };

/* Sums, then maxima, so that zeros are where all start. */
enum scan_tally {
  TALLY_ZERO = SCAN_CLASSES,
  TALLY_NEGATIVE,
  TALLY_FINITE_MAX,
  TALLY_FIRST, /* for each class, the complement of its first position in row-major order */
  TALLY_COUNT = TALLY_FIRST + SCAN_CLASSES,
};

/* The high half of a result. With SCAN_FINITE, the low half is the largest key: the leading bits
 * of a number, less its sign. */
enum scan_outcome { SCAN_PENDING, SCAN_FINITE, SCAN_EXAMINED, SCAN_NOT_LAUNCHED };

/* A tensor as numbers; a complex element is two. Axis 0 is the innermost. */
struct scan_layout {
  const char *data;
  uint64_t count;
  uint64_t first_bad; /* as in dtype_info; 0 for integers */
  uint64_t kept_at;   /* its place in a snapshot buffer */
  uint32_t size, axes;
  uint8_t has_inf, is_row_major, is_gathered, unused[5];
  struct {
    int64_t length, stride; /* in bytes */
  } axis[SCAN_MAX_AXES];
};

/* One for each tensor to scan, the subject, followed by one for each operand: an input of its op,
 * which is looked at only if the subject is not finite. Slots form a ring in host memory. */
struct result_slot {
  uint64_t result; /* written last */
  uint64_t kept_bytes;
  struct scan_layout layout;
  uint64_t tallies[TALLY_COUNT];
  uint64_t values[SCAN_CLASSES]; /* a operand's bits at the subject's first of each class */
  uint64_t first_value;
  int64_t buffer; /* or -1 */
};

/* A slot's counterpart in device memory, where blocks meet. The last leaves it all zeros. */
struct scan_scratch {
  uint32_t largest_key, arrived;
  unsigned long long tallies[TALLY_COUNT];
};

enum scan_method {
  SCAN_DENSE,    /* `count` adjacent numbers from `data` */
  SCAN_ROWS,     /* `count` numbers in evenly spaced rows, which are made of whole vectors */
  SCAN_STRIDED,  /* the slot's layout, number by number */
  SCAN_THOROUGH, /* all blocks examine the subject and its operands, finite or not */
};

struct scan_item {
  const char *data;
  uint64_t count;
  uint32_t row_vectors, pitch_vectors;
  uint32_t first_bad_key;
  uint32_t end_block; /* its blocks follow those of the item before */
  uint32_t slot;
  uint8_t size, method, operand_count, unused;
};

struct scan_memory {
  struct result_slot *slots;
  struct scan_scratch *scratch;
  char *buffers;
  /* A buffer is free while these agree. The device raises one, and the host the other. */
  uint32_t *buffers_taken, *buffers_returned;
  uint64_t small_buffer_bytes, large_buffer_bytes;
  /* NULL unless the launch is in a graph. It holds 0 to switch the scan off, or else 1 plus the
   * slot from which those of the items count. */
  const uint32_t *graph_switch;
};

/* The arguments of the two kernels. The first is the start of the second. */
struct scan_few {
  struct scan_memory memory;
  struct scan_item items[SCAN_FEW_ITEMS];
};

struct scan_many {
  struct scan_memory memory;
  struct scan_item items[SCAN_MANY_ITEMS];
};

#define SCAN_BUFFER_OFFSET(memory, buffer)                                                         \
  ((buffer) <= SCAN_SMALL_BUFFERS                                                                  \
       ? (buffer) * (memory).small_buffer_bytes                                                    \
       : SCAN_SMALL_BUFFERS * (memory).small_buffer_bytes +                                        \
             ((buffer)-SCAN_SMALL_BUFFERS) * (memory).large_buffer_bytes)

#endif
