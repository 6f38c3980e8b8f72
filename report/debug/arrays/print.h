/* Shows an array's elements in rows, each led by the index of its first. */
#ifndef REPORT_DEBUG_ARRAYS_PRINT_H
#define REPORT_DEBUG_ARRAYS_PRINT_H

#include "report/debug/arrays/array.h"
#include "report/formats/screen.h"

#define PRINT_MAX_RANGES 16
#define PRINT_ELIDES_ABOVE 2000

struct printing {
  struct array array;
  bool shows_all;
  size_t range_count;
  double ranges[PRINT_MAX_RANGES][2]; /* elements within these are marked */
};

/* Reads [[-inf, -1], [1, inf]], or one pair. */
bool printing_take_ranges(struct printing *printing, const char *source,
                          struct syntax_error *error);
void say_elements(struct screen *screen, const struct printing *printing);
/* The rows round one element, which is marked. */
void say_elements_near(struct screen *screen, const struct printing *printing,
                       const int64_t *index);
void say_summary(struct screen *screen, const struct dense *dense);
void say_census(struct screen *screen, const struct census *census);

#endif
