/* Runs a jaxpr one equation at a time, on one device, and reports each as an op. */
#ifndef HOOKS_JAX_INTERPRETER_H
#define HOOKS_JAX_INTERPRETER_H

#include "hooks/jax/calls.h"

struct interpreter {
  const struct call *call;
  struct place place;
  uint64_t deadline_ns;
  const char *note; /* for the origins that it finds, or NULL */
  bool is_mapped;   /* it is inside a shard_map, whose values are tracers */
};

/* `operands` and the result are lists of values. On failure an exception is set. */
py_object *interpret(struct interpreter state, py_object *jaxpr, py_object *operands);
/* Reports an op with these values. `output_flags` are for its views. */
void interpreter_report(const struct interpreter *state, struct agent_op_type type,
                        py_object *operands, py_object *results, uint32_t output_flags);
/* Says that `result` holds values of `operands`, which were moved out of sight. */
void interpreter_link(const struct interpreter *state, py_object *operands, py_object *result);

#endif
