/* The known ways in which training goes non-finite. */
#ifndef AGENT_EXPLAIN_FAULTS_H
#define AGENT_EXPLAIN_FAULTS_H

#include "agent/blame/types.h"

/* The operand that an explanation talks about. */
enum subject {
  SUBJECT_NONE,
  SUBJECT_FIRST,
  SUBJECT_SECOND,
  SUBJECT_ZERO,    /* the last operand that is 0 at the bad element */
  SUBJECT_LARGEST, /* by magnitude */
  SUBJECT_INF,     /* the first that holds an Inf */
  SUBJECT_OUTPUT,
};

struct fault {
  const char *name;
  const char *label; /* opens the explanation; NULL for "TYPE overflow" */
  enum subject subject;
  const char *hint;
  /* A birth matches if it meets each of these that is set. */
  enum agent_family family, forward;
  unsigned kinds;
  bool (*test)(const struct origin *origin);
  bool is_overflow; /* values grew too large, so other ops may soon overflow too */
};

/* Never NULL. */
const struct fault *fault_of(const struct origin *origin);

/* Writes the explanation, and returns the input that it is about or FINDING_NO_CULPRIT. */
uint32_t fault_explain(const struct fault *fault, const struct origin *origin, struct text *text);

/* Operands are numbered as api/op_types.h says: the inputs, then the scalars. */
#define NO_OPERAND UINT32_MAX
uint32_t subject_operand(const struct origin *origin, enum subject subject);
/* The operand's value at the bad element, if that is known. */
bool operand_value(const struct origin *origin, uint32_t operand, double *value);
/* That value's magnitude, failing that the operand's largest, failing that 0. */
double operand_magnitude(const struct origin *origin, uint32_t operand);

const char *fault_hint(const struct fault *fault, const struct origin *origin);

#endif
