/* JAX's arrays as views, and what the hook remembers of each while it lives. */
#ifndef HOOKS_JAX_ARRAYS_H
#define HOOKS_JAX_ARRAYS_H

#include "hooks/jax/host.h"
#include "hooks/kit/ndarrays.h"

/* An argument or a result of a program. */
struct port {
  enum dtype dtype;
  uint32_t rank;
  const int64_t *shape;
  uint64_t bytes, type_hash;
  agent_name name; /* its path in its tree */
  bool is_donated, is_differentiated;
  /* Of a result. */
  int32_t base;   /* the argument that it is a new value of, or -1 */
  uint32_t steps; /* how many ops lie between them */
  unsigned sources;
};

struct array_notes {
  uint64_t call;   /* the serial number of the call that made it, or 0 */
  uint32_t result; /* its place among that call's results */
  uint32_t shard_count;
  uint64_t type_hash;
  uint64_t keeper, keeping_call; /* the last program to hold it for a replay */
  const struct port *port;       /* in a replay, of the argument that it stands for */
  enum agent_role role;
  bool is_gradient, is_carried;
};

/* Starts to watch for the deaths of arrays. */
void arrays_start(void);
/* Never NULL. An array that is new to the hook has zeros. */
struct array_notes *array_notes(const py_object *array);
/* Of an argument's shape and type. */
uint64_t array_type_hash(py_object *leaf);
/* The parts of it that this process holds, each on one device. One, if they are all alike. */
py_object *array_shards(py_object *array);
/* What a tracer of an eager transformation stands for; else the value itself. */
py_object *array_under_tracers(py_object *value);

/* Start one as zeros. It needs the temporaries that were made while it was filled. */
struct views {
  struct agent_view *items;
  struct view_memory *memory;
  uint32_t count, capacity;
};

/* Adds a view of each shard of an array, of a NumPy array or of a number, and waits for its values.
 * Anything else gets none. `port` may be NULL. */
void views_add(struct views *views, py_object *value, const struct port *port, uint32_t flags);
/* Adds views that carry only the value's type and lineage. Its memory need not exist any more. */
void views_add_unread(struct views *views, py_object *value, const struct port *port);
/* Adds a shard whose elements all read as the one in the NumPy array `element`. */
void views_add_summary(struct views *views, py_object *array, uint32_t shard, py_object *element,
                       const struct port *port);
/* Call once all have been added. */
struct agent_view *views_finish(struct views *views);
void views_free(struct views *views);

#endif
