/* A call of a program, from its launch until its results have been checked. */
#ifndef HOOKS_JAX_CALLS_H
#define HOOKS_JAX_CALLS_H

#include "hooks/jax/places.h"
#include "hooks/jax/programs.h"

struct call {
  uint32_t references;
  uint64_t serial, launched_ns;
  py_object *capsule;
  struct program *program;
  struct place place;
  /* Lists. The first two go once the call has been checked. */
  py_object *inputs, *outputs;
  py_object *kept;      /* see kept.h */
  py_object *summaries; /* see summaries.h */
  uint64_t reserved_bytes;
  const char *refusal; /* why it cannot be replayed */
  struct call *source; /* the call before, whose results this one took as donations */
  uint32_t depth;      /* how many such calls lie behind it */
  uint8_t *roles;      /* of the results */
  bool has_new_weights, updates_weights, may_have_bad_loss;
  struct call *next;
};

/* `leaves` are the arguments that the caller passes. NULL if there is no memory. */
struct call *call_new(py_object *capsule, py_object *leaves);
void call_release(struct call *call);
/* Takes the call's results, and works out what they are for. */
void call_take_results(struct call *call, py_object *results);

#endif
