/* What the host and the scan kernel say to each other. Compiled as C and as CUDA. */
#ifndef AGENT_CUDA_SCAN_JOB_H
#define AGENT_CUDA_SCAN_JOB_H

#include <stdint.h>

#define SCAN_THREADS 256
#define SCAN_VECTOR_BYTES 16
#define SCAN_LOADS_IN_FLIGHT 4
#define SCAN_MAX_AXES 17 /* MAX_RANK, and one for the parts of a complex number */
#define SCAN_MAX_WITNESSES 8
#define SCAN_CARDS 16384
/* A launch's arguments may take 4 KB, and cost time by their size. */
#define SCAN_FEW_ITEMS 4
#define SCAN_MANY_ITEMS 100

/* Shelves are host memory in which the kernel keeps the operands of a birth. */
#define SCAN_SMALL_SHELVES 16
#define SCAN_SHELVES (SCAN_SMALL_SHELVES + 2)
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

/* The high half of a verdict. With SCAN_FINITE, the low half is the largest key: the leading bits
 * of a number, less its sign. */
enum scan_outcome { SCAN_PENDING, SCAN_FINITE, SCAN_EXAMINED };

/* A tensor as numbers; a complex element is two. Axis 0 is the innermost. */
struct scan_layout {
  const char *data;
  uint64_t count;
  uint64_t first_bad; /* as in dtype_info; 0 for integers */
  uint64_t kept_at;   /* its place on a shelf */
  uint32_t size, axes;
  uint8_t has_inf, is_row_major, is_gathered, unused[5];
  struct {
    int64_t length, stride; /* in bytes */
  } axis[SCAN_MAX_AXES];
};

/* One for each tensor to scan, the subject, followed by one for each witness: an input of its op,
 * which is looked at only if the subject is not finite. Cards form a ring in host memory. */
struct scan_card {
  uint64_t verdict; /* written last */
  uint64_t kept_bytes;
  struct scan_layout layout;
  uint64_t tallies[TALLY_COUNT];
  uint64_t values[SCAN_CLASSES]; /* a witness's bits at the subject's first of each class */
  uint64_t first_value;
  int64_t shelf; /* or -1 */
};

/* A card's counterpart in device memory, where blocks meet. The last leaves it all zeros. */
struct scan_scratch {
  uint32_t largest_key, arrived;
  unsigned long long tallies[TALLY_COUNT];
};

enum scan_method {
  SCAN_DENSE,    /* `count` adjacent numbers from `data` */
  SCAN_ROWS,     /* `count` numbers in evenly spaced rows, which are made of whole vectors */
  SCAN_STRIDED,  /* the card's layout, number by number */
  SCAN_THOROUGH, /* all blocks examine the subject and its witnesses, finite or not */
};

struct scan_item {
  const char *data;
  uint64_t count;
  uint32_t row_vectors, pitch_vectors;
  uint32_t first_bad_key;
  uint32_t end_block; /* its blocks follow those of the item before */
  uint32_t card;
  uint8_t size, method, witness_count, unused;
};

struct scan_places {
  struct scan_card *cards;
  struct scan_scratch *scratch;
  char *shelves;
  /* A shelf is free while these agree. The device raises one, and the host the other. */
  uint32_t *shelves_taken, *shelves_returned;
  uint64_t small_shelf_bytes, large_shelf_bytes;
};

/* The arguments of the two kernels. The first is the start of the second. */
struct scan_few {
  struct scan_places places;
  struct scan_item items[SCAN_FEW_ITEMS];
};

struct scan_many {
  struct scan_places places;
  struct scan_item items[SCAN_MANY_ITEMS];
};

#define SCAN_SHELF_OFFSET(places, shelf)                                                           \
  ((shelf) <= SCAN_SMALL_SHELVES ? (shelf) * (places).small_shelf_bytes                            \
                                 : SCAN_SMALL_SHELVES * (places).small_shelf_bytes +               \
                                       ((shelf)-SCAN_SMALL_SHELVES) * (places).large_shelf_bytes)

#endif
