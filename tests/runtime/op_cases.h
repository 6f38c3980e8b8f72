/* The one list of op cases. Each pairs a use of the library with a definition of its result in
 * double precision, which shares no code with the library. */
#ifndef TESTS_RUNTIME_OP_CASES_H
#define TESTS_RUNTIME_OP_CASES_H

#include <tfc.h>

#define MAX_CASE_INPUTS 3

typedef struct array {
  tfc_shape shape;
  double *values;
} array;

enum case_flag {
  BROADCASTS = 1 << 0,  /* inputs randomly lose axes, or have them cut to 1 */
  NO_GRADIENT = 1 << 1, /* the result is not differentiable */
  NOT_EMPTY = 1 << 2,   /* the size `a` may not be 0 */
  LARGE = 1 << 3,       /* fixed sizes, to cross a kernel's block size; tried once */
};

/* A shape is written as its dimensions, such as "a 2b+1 bc": each letter is a random size, and
 * letters and numbers that touch are multiplied. An input is floats from -2 to 2, unless it starts
 * with '>' for positive floats, '?' for an int32 mask, or '#' for int32 indices below `v`. */
typedef struct op_case {
  const char *name;
  tfc_tensor *(*run)(tfc_tensor *const *x);
  double (*define)(const array *x, const int64_t *i); /* the element at index i */
  const char *inputs[MAX_CASE_INPUTS];
  const char *output;
  unsigned flags;
} op_case;

extern const op_case op_cases[];
extern const size_t op_case_count;

/* Checks values, and gradients against finite differences of the definition, on random shapes in
 * several layouts. */
void check_op_case(const op_case *test);

#endif
