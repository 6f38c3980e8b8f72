/* What the parts of the JAX hook share. All of the hook runs with the GIL. */
#ifndef HOOKS_JAX_HOST_H
#define HOOKS_JAX_HOST_H

#include "agent/api/events.h"
#include "hooks/kit/calls.h"

extern const struct agent_host jax_host;

/* Modules and types, which last for good. */
extern struct jax_library {
  py_object *api, *core, *numpy, *flatten, *source_context;
  py_object *array_type, *tracer_type, *literal_type;
} jax;

/* Set while this thread does the hook's own work, whose calls of JAX are not watched. */
extern AGENT_THREAD_LOCAL bool jax_is_aside;

/* For any origin in the op that this thread is reporting. */
extern AGENT_THREAD_LOCAL const char *jax_note, *jax_parameters;

static inline bool jax_is_array(const py_object *object) {
  return object && py_type(object) == jax.array_type;
}

static inline bool jax_is_tracer(const py_object *object) {
  return object && !jax_is_array(object) && py.PyType_IsSubtype(py_type(object), jax.tracer_type);
}

/* Brackets the hook's own work. An error in it becomes a notice. jax_leave returns false if an
 * exception is left for the program: a Ctrl-C, or a stop. */
size_t jax_enter(void);
bool jax_leave(size_t mark);
/* Has jax_leave raise FloatingPointError if the agent asks for a stop. */
void jax_obey(enum agent_action action);
/* Ends the hook's own work with this reason, as an exception. Returns NULL. */
py_object *jax_refuse(const char *why);
/* Enters a context manager, or leaves it whether or not an exception is set. */
py_object *jax_with(py_object *manager);
void jax_end_with(py_object *manager);

#endif
