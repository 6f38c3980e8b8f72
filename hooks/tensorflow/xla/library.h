/* Gives the scratch context the definitions of the host's functions. */
#ifndef HOOKS_TENSORFLOW_XLA_LIBRARY_H
#define HOOKS_TENSORFLOW_XLA_LIBRARY_H

#include "hooks/tensorflow/xla/scratch.h"

struct library_findings {
  struct text *refusal;    /* gains the reason why the function must not be run again, if any */
  bool has_stateful_draws; /* whose numbers are XLA's own */
};

/* An eager op of the host's, which tells the context that has its functions. */
void library_note_call(void *op);
/* Copies the function, and all that it calls. */
void library_copy(const char *name, struct library_findings *findings, tf_status *status);

#endif
