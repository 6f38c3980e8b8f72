/* Expressions in NumPy's syntax, with tensors' names in backticks. They are computed as they are
 * read. */
#ifndef REPORT_DEBUG_ARRAYS_EXPRESSION_H
#define REPORT_DEBUG_ARRAYS_EXPRESSION_H

#include "report/debug/arrays/array.h"

struct expression_context {
  struct arena *arena;
  struct syntax_error *error;
  /* Returns false after recording an error. */
  bool (*look_up)(void *owner, const char *name, size_t length, struct array *array);
  void *owner;
};

bool expression_evaluate(const char *source, struct expression_context context,
                         struct array *result);

#endif
