#include "hooks/tensorflow/graph/losses.h"

#include "hooks/tensorflow/graph/functions.h"

#include <string.h>

#define MOST_STEPS_BACK 8

/* NOLINTNEXTLINE(misc-no-recursion): `steps` bounds it */
static void mark_from(struct edge edge, enum node_mark mark, int steps) {
  struct node *node = edge.node;
  if (!node || !steps--)
    return;
  for (const struct callee *callee = node->callees; callee; callee = callee->next)
    if (strcmp(callee->label, "cond") != 0 && function_result(callee->function, edge.index))
      mark_from(callee->function->results[edge.index], mark, steps);
  if (node->callees || edge.index != 0)
    return;
  if (node->origin.place->marks & PLACE_SCALES_LOSS && op_kind_is(node->kind, "Mul Cast")) {
    mark_from(node->inputs[0], mark, steps);
    return;
  }
  node->marks |= mark;
  if (op_kind_is(node->kind, "Identity Reshape Squeeze ExpandDims")) {
    mark_from(node->inputs[0], mark, steps);
  } else if (op_kind_is(node->kind, "Cast Neg RealDiv Mean Sum Prod Max Min")) {
    mark_from(node->inputs[0], NODE_TERM_OF_LOSS, steps);
  } else if (op_kind_is(node->kind, "Add AddV2 AddN Sub Mul")) {
    for (size_t i = 0; i < NODE_KEPT_INPUTS; i++)
      mark_from(node->inputs[i], NODE_TERM_OF_LOSS, steps);
  }
}

void loss_mark(struct edge loss) {
  mark_from(loss, NODE_LOSS, MOST_STEPS_BACK);
}

bool loss_is_result(const struct node *result) {
  while (result && !(result->marks & NODE_LOSS) && result->kind->role == ROLE_PLUMBING)
    result = result->inputs[0].node;
  return result && result->marks & NODE_LOSS;
}
