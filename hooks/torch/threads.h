/* What the hook keeps for each thread that runs ops. */
#ifndef HOOKS_TORCH_THREADS_H
#define HOOKS_TORCH_THREADS_H

#include "agent/api/process.h"
#include "hooks/kit/api.h"
#include "hooks/torch/call_text.h"
#include "hooks/torch/operators.h"

#include <stdatomic.h>

#define MAX_SPANS 48
#define MAX_SCALARS 8

/* Where an op is said to be. */
struct place {
  agent_site site;
  agent_name scope;
  bool fused; /* in a compiled region, so that `site` is only the call into it */
  bool in_model;
};

/* What the enclosing spans say of an op. */
struct context {
  struct place place; /* if in_backward or fused; else only the scope, from record_function() */
  struct agent_op_type node;
  agent_site compiled_call;    /* the outermost call of a compiled function */
  const char *backward_caller; /* the Python frame that waits for the backward pass */
  bool in_backward, in_loader, in_optimizer, has_closure;
};

enum span_kind {
  SPAN_SCOPE,
  SPAN_OPTIMIZER,
  SPAN_NODE,
  SPAN_REGION,
  SPAN_GRAPH,
  SPAN_COMPILED_STEP
};

/* A record that is not an op, from its start to its end. */
struct span {
  const struct record *record;
  enum span_kind kind;
  struct context context;
  bool hides_ops;
  const struct record *outer_read_node;
};

struct written_tensor {
  const struct tensor *tensor;
  uint64_t bytes_before;
  uint32_t group;
  bool is_update, is_statistic;
};

#define GROWING_ARRAY(type)                                                                        \
  struct {                                                                                         \
    type *items; /* NOLINT(bugprone-macro-parentheses) */                                          \
    size_t count, capacity;                                                                        \
  }

/* Adds an item that is not initialised. NULL if memory ran out. */
#define APPEND(array)                                                                              \
  ((array).count < (array).capacity ||                                                             \
           grow_array(&(array).items, &(array).capacity, sizeof *(array).items)                    \
       ? &(array).items[(array).count++]                                                           \
       : NULL)

bool grow_array(void *items, size_t *capacity, size_t item_size);

/* The outermost op in flight. */
struct call {
  const struct record *record; /* NULL between ops */
  const struct operator_info *info;
  struct agent_op op;
  int errno_before;
  bool is_on_sparse; /* its first argument is sparse */
  struct place place;
  GROWING_ARRAY(struct agent_view) inputs, outputs;
  GROWING_ARRAY(struct written_tensor) written;
  GROWING_ARRAY(tensor_handle) held;
  double scalars[MAX_SCALARS];
  struct kept_arguments arguments;
};

/* A module that ran before its path was known, and what waits for the path. */
struct unnamed_module {
  const py_object *module;
  agent_name promised;
  uint64_t first_node;
};

/* A run of compiled code: the maker of memory that no visible op made. */
struct region {
  struct place place;
  struct agent_op_type node; /* in the backward pass */
  agent_site guessed_site;   /* set if another region could be the maker */
};

/* The autograd nodes of one call of a model, in one backward pass. */
struct hidden_nodes {
  uint64_t maker, first, end;
  int pass;
  bool had_last;
};

struct torch_thread {
  struct call call;
  struct span spans[MAX_SPANS + 1]; /* the first is empty, and stays */
  size_t depth;
  /* gloo does part of a collective with ops, on its own threads or inside wait(). */
  bool is_in_collective;
  const char *waiting_frame; /* the Python frame that called wait(), if any */
  uint64_t id, next_node;
  _Atomic(struct node *) nodes;

  struct unnamed_module unnamed;
  struct region region, earlier_region;
  GROWING_ARRAY(const struct tensor *) graph_statistics;

  unsigned compile_depth;
  bool is_hidden;  /* its ops are the hook's own, or inside a graph that can be replayed */
  uint32_t traits; /* for each of its ops */
  /* It replays a graph, and has come to this place. */
  bool is_replaying, has_refused_values;
  struct place replay_place;

  /* The record of the running autograd node, if engine.c has read that in its place. */
  const struct record *read_node;
  /* For TFC_SCAN=guard. */
  struct hidden_nodes hidden_nodes;
  struct study *study; /* of the call of a model that it is in */
  bool is_in_guarded_call, is_in_guarded_update;
  /* It replays such a call, whose frames come after `boundary` and are to follow `caller`. */
  struct {
    const char *boundary;
    agent_site caller;
  } rerun;

  atomic_bool taken;
  struct torch_thread *next;
};

extern atomic_bool has_process_group;
/* NULL until this_thread() has been called. */
extern AGENT_THREAD_LOCAL struct torch_thread *current_thread;

bool threads_start(void);
/* NULL if memory ran out. */
struct torch_thread *this_thread(void);
/* NULL between ops. */
const struct operator_info *running_operator(void);
bool ops_are_hidden(void);
/* Every state there is, through `next`. A state outlives its thread, and then serves another. */
struct torch_thread *first_thread(void);

/* `thread` may be NULL. */
static inline bool thread_sees_ops(const struct torch_thread *thread) {
  return thread && !thread->call.record && !thread->is_hidden &&
         !atomic_load_explicit(&agent_is_paused, memory_order_relaxed);
}

static inline struct context *context_of(struct torch_thread *thread) {
  return &thread->spans[thread->depth].context;
}

#endif
