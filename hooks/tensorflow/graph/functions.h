/* What can be run: a graph that was made into a function, or a session's graph. */
#ifndef HOOKS_TENSORFLOW_GRAPH_FUNCTIONS_H
#define HOOKS_TENSORFLOW_GRAPH_FUNCTIONS_H

#include "hooks/tensorflow/graph/nodes.h"

struct function {
  struct graph *graph; /* never NULL */
  const char *stem;    /* "train_step" for __inference_train_step_12; NULL for a session */
  const struct function *namesake; /* the previous function with this stem */
  struct edge *arguments, *results;
  int argument_count, result_count;
  const struct place *_Atomic latest_call;          /* from Python; NULL if there was none */
  atomic_bool reads_variables, multiplies_matrices; /* as far as it has run: a model does both */
  struct pipeline *_Atomic pipeline;                /* if a dataset runs it */
};

/* Stands for every function whose making was not seen. */
extern struct function unknown_function;

/* Also knows the names that TensorFlow derives from a function's. NULL if there is none. */
struct function *function_named(struct tf_bytes name);
/* The newest function whose stem is that of `name`. */
const struct function *function_resembling(struct tf_bytes name);
struct function *function_of_session(const void *session);

/* NULL if out of range or unknown. */
struct node *function_argument(const struct function *function, int index);
struct node *function_result(const struct function *function, int index);

#endif
