/* What JAX's primitives compute, and how the equations of a jaxpr are read. */
#ifndef HOOKS_JAX_PRIMITIVES_H
#define HOOKS_JAX_PRIMITIVES_H

#include "hooks/jax/host.h"

const char *primitive_name(py_object *equation);
struct agent_op_type primitive_type(const char *name);
/* As JSON, or NULL if it has none. Lasts as long as the temporaries. */
const char *primitive_parameters(py_object *equation);
/* Whether it returns its operands, and only says where they should lie. */
bool primitive_only_places(const char *name);
/* The jaxpr that an equation runs, closed or not, or a tuple of them for a cond. Else NULL. */
py_object *equation_body(py_object *equation);
/* The Jaxpr of a ClosedJaxpr, or the jaxpr itself. */
py_object *jaxpr_open(py_object *jaxpr);
/* Of a jaxpr or an equation: whether running it again would do something twice. */
bool has_side_effects(py_object *owner);

#endif
