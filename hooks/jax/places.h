/* Where an equation or an eager op is: its lines, its module path and its phase. */
#ifndef HOOKS_JAX_PLACES_H
#define HOOKS_JAX_PLACES_H

#include "hooks/jax/host.h"

struct place {
  agent_site site;
  agent_name scope;
  bool is_backward;
  uint32_t traits; /* that its ops have for being there */
};

/* Of what has this SourceInfo, inside `caller`. */
struct place place_inside(struct place caller, py_object *source_info);
/* Of a call that this thread makes now. */
struct place place_of_call(void);
/* Whether a name stack is that of a backward pass. */
bool is_transposed(py_object *name_stack);

/* Starts an op. A backward one is given the forward op that was seen at its place. */
struct agent_op op_at(struct place place, struct agent_op_type type);
/* Whether the family's derivative is infinite somewhere. */
bool has_steep_slope(enum agent_family family);

#endif
