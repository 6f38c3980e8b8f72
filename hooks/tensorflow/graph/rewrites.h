/* Which of the program's ops to blame for a kernel that stands for several. */
#ifndef HOOKS_TENSORFLOW_GRAPH_REWRITES_H
#define HOOKS_TENSORFLOW_GRAPH_REWRITES_H

#include "common/base/text.h"
#include "hooks/tensorflow/graph/nodes.h"

struct suspect {
  const struct node *node;
  bool guessed;        /* an op on another line could be at fault as well */
  size_t chain_length; /* if the kernel applies so many known unary ops in turn */
};

/* `last` is the node whose name the kernel took. Returns false if the kernel is not a fusion.
 * Otherwise `note` lists what was fused. */
bool rewrite_explain_fusion(const struct node *last, struct tf_bytes node_def,
                            struct suspect *suspect, struct text *note);

/* Which op of such a chain makes `element` non-finite, or NULL. `note` says what it was given. */
const struct node *rewrite_replay_chain(const struct node *last, size_t length, enum dtype dtype,
                                        double element, struct text *note);

/* The op that could have made a non-finite value while `folded` was turned into a constant. Its
 * node is NULL if there is none, and so the value was there from the start. */
struct suspect rewrite_explain_folding(const struct node *folded);

#endif
