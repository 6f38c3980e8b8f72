/* Which nodes of a graph compute the loss. */
#ifndef HOOKS_TENSORFLOW_GRAPH_LOSSES_H
#define HOOKS_TENSORFLOW_GRAPH_LOSSES_H

#include "hooks/tensorflow/graph/nodes.h"

/* The graph optimizer may remove the very node, as it does an Identity, a product with 1 or the
 * mean of a scalar. So the nodes that lead straight to it are marked too. */
void loss_mark(struct edge loss);

/* Whether a function returns a loss here. */
bool loss_is_result(const struct node *result);

#endif
