/* A program is a jitted function, compiled for one signature. It is studied once. */
#ifndef HOOKS_JAX_PROGRAMS_H
#define HOOKS_JAX_PROGRAMS_H

#include "hooks/jax/arrays.h"

/* What a result was computed from. */
enum source {
  FROM_GRADIENT = 1 << 0,
  FROM_LOSS = 1 << 1,
  IS_LOSS = 1 << 2,
  FROM_PRODUCT = 1 << 3, /* of matrices */
};

struct program {
  uint64_t id;
  py_object *jaxpr;
  py_object *constants; /* a list: the first arguments, which the caller does not pass */
  py_object *run;       /* the executable, if it donates */
  struct agent_op_type type;
  struct port *inputs, *outputs;
  uint32_t input_count, output_count, equation_count;
  int32_t loss; /* which result shows the loss, or -1 */
  bool takes_gradients, knows_weights, donates, has_effects;
  bool is_one_primitive, has_many_devices, spans_processes, is_on_accelerator;
  struct call *last_call; /* if it donates */
  py_object *death_watch;
};

/* These give a capsule, whose references keep the program alive. `donated` has a bool for each
 * argument, and `executable` is a MeshExecutable. */
py_object *program_study(py_object *jaxpr, const char *name, py_object *donated,
                         py_object *executable);
py_object *program_find(py_object *signature);

/* Keeps it under `signature` for as long as `owner` lives. */
void program_keep(py_object *capsule, py_object *signature, py_object *owner);

static inline struct program *program_in(py_object *capsule) {
  return capsule ? py.PyCapsule_GetPointer(capsule, NULL) : NULL;
}

#endif
