/* What the hook knows of each type of op. */
#ifndef HOOKS_TENSORFLOW_OP_KINDS_H
#define HOOKS_TENSORFLOW_OP_KINDS_H

#include "agent/api/events.h"

#include <stdatomic.h>

enum op_role {
  ROLE_COMPUTE,
  ROLE_PLUMBING, /* hands tensors on as they are, and is left out of the trace */
  ROLE_CALL,     /* plumbing around a function, unless XLA compiles that */
  ROLE_XLA,
  ROLE_VIEW, /* an output that shares an input's buffer holds the same values */
  ROLE_CONSTANT,
  ROLE_ARGUMENT,
  ROLE_RESULT,
  ROLE_RECEIVE,
  ROLE_CONVERT, /* of a Python value to an eager tensor */
  ROLE_ENTRY,   /* reads values from a file, a queue or a table */
  ROLE_COLLECTIVE,
  ROLE_VARIABLE,
  ROLE_READ_VARIABLE,
  ROLE_ASSIGN, /* replaces a variable's value without reading it */
  ROLE_UPDATE,
  ROLE_SAVE,
  ROLE_DATASET,
  ROLE_MAKE_ITERATOR,
  ROLE_NEXT_ELEMENT,
  ROLE_NEXT_OPTIONAL,
  ROLE_WRAP_OPTIONAL,
  ROLE_UNWRAP_OPTIONAL,
};

struct op_kind {
  const char *name;
  struct agent_op_type type;
  enum op_role role;
  enum collective_kind collective;
  const struct place *_Atomic latest_eager_call;
};

/* One lasting object for each name. Never NULL. */
struct op_kind *op_kind_named(const char *name);

/* `patterns` are globs, separated by spaces. Too slow to ask for every op that runs. */
bool op_kind_is(const struct op_kind *kind, const char *patterns);
/* Whether ordinary finite operands can give a non-finite result, as in log(0). */
bool op_kind_is_hazardous(const struct op_kind *kind);

#endif
