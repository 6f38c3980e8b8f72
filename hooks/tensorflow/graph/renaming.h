/* Finds the node that a kernel came from, whatever inlining and rewriting did to its name. */
#ifndef HOOKS_TENSORFLOW_GRAPH_RENAMING_H
#define HOOKS_TENSORFLOW_GRAPH_RENAMING_H

#include "hooks/tensorflow/graph/functions.h"

struct node_match {
  struct node *node;         /* NULL if it has no source in this process */
  const struct node *caller; /* then the innermost call that leads to it, if there is one */
  bool guessed;
  char name_scope[256]; /* of the node in its own graph, or else of the kernel */
};

/* `function` is the one whose body held the NodeDef when it ran. */
struct node_match node_before_renaming(const struct function *function, struct tf_bytes node_def);

#endif
