/* The table of precedence: which origin takes the blame where several could. */
#ifndef AGENT_BLAME_PRECEDENCE_H
#define AGENT_BLAME_PRECEDENCE_H

#include "agent/blame/types.h"

/* An input's origin, offered as the explanation of a value of `kind` in an output of `op`. */
struct claim {
  const struct origin *origin;
  const struct agent_op *op;
  enum value_class kind;
  unsigned classes; /* that the input holds */
};

/* Whether it offers a NaN for a NaN, or an Inf for an Inf. */
static inline bool claim_is_same_kind(const struct claim *claim) {
  return claim->classes & (claim->kind == VALUE_NAN ? VALUE_NAN : VALUE_INF);
}

/* Each notes the row that fired on the cause that lost. */

bool precedence_bars(const struct claim *claim);
bool precedence_favours(const struct claim *a, const struct claim *b);
/* Whether the origin is a consequence of an earlier finding that is still at work. */
bool precedence_follows(const struct origin *origin, bool is_overflow, const struct root *root);

/* The order of precedence_favours, for two origins of one kind of value. It notes nothing. */
bool origin_outranks(const struct origin *a, const struct origin *b);

#endif
