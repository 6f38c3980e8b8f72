/* Where a tensor's values are: in the paused program, in a watch's dump, or with a finding. */
#ifndef REPORT_DEBUG_VALUES_H
#define REPORT_DEBUG_VALUES_H

#include "report/debug/session.h"

struct values {
  struct dense dense; /* the caller frees the data */
  const char *place;  /* "the paused program", "TFC_WATCH" or "the finding" */
  struct tensor from; /* another than was asked for, if only that one was kept */
};

/* Failing the tensor's own, it takes those of the output that an input reads, or of an input that
 * reads an output, if the shape is the same. */
bool values_find(struct session *session, struct tensor tensor, struct values *values);
/* What the journal has counted of it, or NULL. It lasts until the next look-up of an origin. */
const struct finding_operand *values_operand(struct session *session, struct tensor tensor);
/* Says what is known of a tensor whose values were not kept, and what would keep them. */
void say_unkept(struct session *session, struct tensor tensor);

/* Whether an output passes. Views and memory that was not written never do. */
enum truth values_test(struct session *session, struct tensor output, const struct filter *filter);

#endif
