/* Reads from a jaxpr which result is the loss, and which are new values of arguments. */
#ifndef HOOKS_JAX_DATAFLOW_H
#define HOOKS_JAX_DATAFLOW_H

#include "hooks/jax/programs.h"

/* jax.grad has been given this tracer to differentiate, or has got it as the loss. */
void dataflow_mark(py_object *tracer, bool is_loss);
bool dataflow_is_loss(py_object *variable);

void dataflow_study(struct program *program, py_object *jaxpr);

#endif
