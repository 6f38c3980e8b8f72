/* The graphs that the program has built, as it built them. TensorFlow's own copies are rewritten
 * before they run, and nothing is added to those, so that saved models stay as they are. */
#ifndef HOOKS_TENSORFLOW_GRAPH_NODES_H
#define HOOKS_TENSORFLOW_GRAPH_NODES_H

#include "hooks/tensorflow/abi/api.h"
#include "hooks/tensorflow/python/origins.h"

#define NODE_KEPT_INPUTS 3

enum node_mark {
  NODE_LOSS = 1 << 0,
  NODE_TERM_OF_LOSS = 1 << 1, /* if it is a single number, the loss is non-finite whenever it is */
  /* On a variable's handle, for what the program does to that variable. */
  NODE_HOLDS_METRIC = 1 << 2,
  NODE_HOLDS_LOSS = 1 << 3,
  NODE_HOLDS_LOSS_SCALE = 1 << 4,
};

struct edge {
  struct node *node; /* NULL if unknown */
  int index;
};

/* A function that a node runs. */
struct callee {
  struct callee *next;
  struct function *function;
  char label[16]; /* what inlining adds to the names of its nodes, such as "body" */
};

struct node {
  struct origin origin;
  const struct op_kind *kind;
  struct edge inputs[NODE_KEPT_INPUTS];
  const struct node *latest_consumer;
  struct callee *callees;
  uint32_t name_hash;
  _Atomic uint32_t marks;
};

struct graph {
  atomic_bool differentiates; /* it has backward nodes, or calls a function that has */
};

struct graph *graph_at(const tf_graph *address);
/* These give NULL for a node that was imported, and so has no source. */
struct node *node_named(const struct graph *graph, const char *name, size_t length);
struct node *node_at(tf_operation *operation);

/* The marks that a variable's handle gets from a write at this place. */
uint32_t node_marks_of_write(const struct place *place);

/* The node that feeds `node`, looking through Identity and the like, and into functions. */
struct node *node_input(const struct node *node, size_t index);

#endif
