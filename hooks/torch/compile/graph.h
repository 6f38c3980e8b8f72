/* A graph that Dynamo has captured, and what is kept from one of its runs to replay it. All of
 * this needs the GIL. */
#ifndef HOOKS_TORCH_COMPILE_GRAPH_H
#define HOOKS_TORCH_COMPILE_GRAPH_H

#include "hooks/kit/calls.h"
#include "hooks/torch/threads.h"

enum input_use {
  INPUT_READ,
  INPUT_WRITTEN,           /* if its version rises */
  INPUT_WRITTEN_UNCOUNTED, /* through .data or in a list, so its version may stay */
};

struct graph {
  uint32_t id;
  py_object *compiled;     /* what the back end made of it */
  py_object *nodes, *root; /* a copy of the fx.Graph, and a module with its attributes */
  py_object *constants;    /* the tensors among those, which count as inputs after its arguments */
  py_object *scopes;       /* see places.h */
  agent_name refusal;      /* why it can never be replayed, or 0 */
  agent_name asserting_op; /* one that checks its values with an assertion on a GPU, or 0 */
  bool has_statistics;     /* it updates those of a batch norm */
  bool may_write_any;      /* of its inputs, out of the compiler's sight */
  /* See uses.h. */
  py_object *direct_uses;
  uint32_t indirect_uses;

  /* From its first run. Modules of one class share a graph, whose nodes name the first of them. */
  bool has_run;
  agent_name first_scope, first_weight;
  py_object *generators; /* those that it draws from; NULL if that is not known */

  ssize_t argument_count, input_count;
  uint8_t uses[];
};

struct kept_input {
  py_object *value;
  py_object *copy;    /* of what it held before the graph wrote it; may be NULL */
  py_object *grad_fn; /* with output_nr, where its gradient goes; NULL for a leaf */
  long output_nr, version;
  uint32_t users;
  bool is_tensor, is_parameter, requires_grad, is_written;
};

#define AUTOCAST_DEVICES "cpu", "cuda"

struct graph_run {
  struct graph *graph;
  py_object *owner; /* of `graph` */
  struct place place;
  bool is_in_optimizer, has_grad_mode, is_on_gpu;
  int32_t gpu;
  py_object *autocast_types[2];           /* NULL where it is off */
  py_object *generators, *before, *after; /* and their states */
  /* For the backward pass: (index of the seed, source, whether it is for the source's base). */
  py_object *seeded;
  const char *refusal, *doubt; /* why it cannot be replayed, or not exactly */
  uint64_t reserved_bytes;
  struct kept_input inputs[];
};

/* A source is the index of one of the graph's results, or this for one of its inputs. */
#define SOURCE_OF_INPUT(index) (-1 - (index))
#define NO_SOURCE ((ssize_t)INT32_MAX)

/* One pass of a run, as a region. */
struct graph_op {
  struct agent_op op;
  const struct graph_run *run;
  py_object *node, *seeds; /* NULL for the forward pass */
  /* For each output, its source or, in the backward pass, its place among the node's results. */
  ssize_t *sources;
};

/* Each of these is owned by a capsule, which is returned as a temporary. */
py_object *graph_new(ssize_t input_count);
py_object *graph_run_new(py_object *owner);

static inline void *held_by(py_object *capsule) {
  return py.PyCapsule_GetPointer(capsule, NULL);
}

#endif
