/* The vocabulary that hooks, the agent and the report share. Traces store these numbers, so
 * each list only grows at its end. */
#ifndef COMMON_BASE_KINDS_H
#define COMMON_BASE_KINDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

#define ALWAYS_INLINE static inline __attribute__((always_inline))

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
  DTYPE_CONTAINER, /* cannot be read, as a tensor list: it holds whatever was put in */
  DTYPE_COUNT,
};

enum device_type { DEVICE_CPU, DEVICE_CUDA, DEVICE_OTHER };

enum device_work { DEVICE_KERNEL, DEVICE_GRAPH, DEVICE_COPY, DEVICE_ALLOCATION, DEVICE_RELEASE };

enum phase { PHASE_INPUT, PHASE_FORWARD, PHASE_BACKWARD, PHASE_OPTIMIZER, PHASE_COUNT };

enum collective_kind {
  COLLECTIVE_NONE,
  COLLECTIVE_REDUCE, /* to one rank or to all */
  COLLECTIVE_GATHER, /* likewise */
  COLLECTIVE_REDUCE_SCATTER,
  COLLECTIVE_BROADCAST,
  COLLECTIVE_EXCHANGE, /* all-to-all, or scatter */
  COLLECTIVE_BARRIER,
  COLLECTIVE_POINT_TO_POINT, /* only two ranks take part, so it has no sequence number */
};

/* An op's part in a collective. The nth call on a group is the same collective on every rank. */
struct collective {
  enum collective_kind kind;
  uint32_t group;    /* the id of its name; 0 if the host does not say */
  uint64_t sequence; /* from 1 in each group */
};

/* How much of a stretch of work could be seen. */
enum region_state {
  REGION_NONE,     /* an ordinary op */
  REGION_UNSEEN,   /* only its inputs and outputs */
  REGION_REPLAYED, /* it was run again, op by op */
  REGION_INSIDE,   /* an op of such a replay, which is no part of the program */
};

/* A set of these says which non-finite values a tensor holds. */
enum value_class { VALUE_NAN = 1, VALUE_POS_INF = 2, VALUE_NEG_INF = 4, VALUE_INF = 2 | 4 };

/* How much is known of a tensor's absolute maximum. */
enum knowledge {
  KNOWN_NOTHING,
  KNOWN_FINITE, /* no element is NaN or Inf, but the maximum is unknown */
  KNOWN_BOUND,  /* the maximum is at most this */
  KNOWN_MEASURED,
};

struct census {
  uint64_t elements, nan, pos_inf, neg_inf, zero, negative; /* `negative` counts finite values */
  double finite_max;                                        /* by magnitude */
};

static inline unsigned census_classes(const struct census *census) {
  return (census->nan ? VALUE_NAN : 0) | (census->pos_inf ? VALUE_POS_INF : 0) |
         (census->neg_inf ? VALUE_NEG_INF : 0);
}

static inline uint64_t census_bad(const struct census *census) {
  return census->nan + census->pos_inf + census->neg_inf;
}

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
  uint8_t mantissa_bits, bias;
  /* The smallest magnitude, as bits, that is not finite. It is Inf if the type has one. Types whose
   * only NaN is the sign bit alone have that here. */
  uint64_t first_bad;
  bool has_inf;
};

extern const struct dtype_info dtype_table[DTYPE_COUNT];

static inline const struct dtype_info *dtype_info(enum dtype dtype) {
  return &dtype_table[(unsigned)dtype < DTYPE_COUNT ? dtype : DTYPE_OTHER];
}

/* Converts a finite magnitude to the bits of a float32, rounding toward zero. It uses integers
 * alone, so the host's floating-point flags stay as they were. */
uint32_t dtype_float32_bits(enum dtype dtype, uint64_t magnitude);
static inline float float_of_bits(uint32_t bits) {
  return (union {
           uint32_t bits;
           float number;
         }){bits}
      .number;
}
/* Reads a real element, or one part of a complex one. */
double dtype_read(enum dtype dtype, const void *element);
/* 0 for a finite number. */
enum value_class value_class_of(double number);
const char *phase_name(enum phase phase);
const char *device_type_name(enum device_type type);

#endif
