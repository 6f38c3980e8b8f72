/* The part of NumPy that `eval` has. Results are float64, int64 or bool. Each function returns
 * false after recording an error at `context.at`. */
#ifndef REPORT_DEBUG_ARRAYS_MATHS_H
#define REPORT_DEBUG_ARRAYS_MATHS_H

#include "report/debug/arrays/array.h"

struct maths_context {
  struct arena *arena;
  struct syntax_error *error;
  const char *at;
};

#define MATHS_MAX_ARGUMENTS 3

struct maths_call {
  const char *name; /* as in NumPy, without "np." */
  struct array arguments[MATHS_MAX_ARGUMENTS];
  size_t count;
  bool has_axis, keeps_dims;
  int64_t axis;
  char typed_name[48];
};

bool maths_numbers(struct maths_context context, enum dtype dtype, const double *numbers,
                   int64_t count, bool is_scalar, struct array *result);
bool maths_apply(struct maths_context context, const struct maths_call *call, struct array *result);
/* The name of function `index`, or NULL past the last. */
const char *maths_function_name(size_t index);

#endif
