#include "hooks/tensorflow/graph/rewrites.h"

#include "hooks/tensorflow/abi/proto.h"
#include "hooks/tensorflow/graph/unary_math.h"

#define MOST_NODES 32

struct nodes {
  const struct node *items[MOST_NODES];
  size_t count;
};

static const struct agent_frame *line_of(const struct node *node) {
  return node->origin.place->line;
}

static void add_node(struct nodes *nodes, const struct node *node) {
  for (size_t i = 0; i < nodes->count; i++)
    if (nodes->items[i] == node)
      return;
  if (node && nodes->count < MOST_NODES)
    nodes->items[nodes->count++] = node;
}

/* The nodes from `node` back to the nearest product or convolution, that one first. */
/* NOLINTNEXTLINE(misc-no-recursion): `steps` bounds it */
static bool chain_from_contraction(const struct node *node, size_t steps, struct nodes *chain) {
  bool found = node && node->kind->type.family == AGENT_FAMILY_MATMUL;
  for (size_t i = 0; node && steps && !found && i < NODE_KEPT_INPUTS; i++)
    found = chain_from_contraction(node_input(node, i), steps - 1, chain);
  if (found)
    add_node(chain, node);
  return found;
}

static void chain_of_unary_ops(const struct node *node, size_t length, struct nodes *chain) {
  const struct node *backwards[MOST_NODES];
  size_t count = 0;
  /* A function's argument has no inputs: the chain began in a caller. */
  for (; node && node->inputs[0].node && count < length && count < MOST_NODES;
       node = node_input(node, 0))
    backwards[count++] = node;
  while (count)
    add_node(chain, backwards[--count]);
}

static struct suspect first_hazardous(const struct nodes *nodes) {
  struct suspect suspect = {0};
  for (size_t i = 0; i < nodes->count; i++) {
    const struct node *node = nodes->items[i];
    if (!op_kind_is_hazardous(node->kind))
      continue;
    if (!suspect.node)
      suspect.node = node;
    suspect.guessed |= line_of(node) != line_of(suspect.node);
  }
  return suspect;
}

static bool on_one_line(const struct nodes *nodes) {
  for (size_t i = 1; i < nodes->count; i++)
    if (line_of(nodes->items[i]) != line_of(nodes->items[0]))
      return false;
  return true;
}

static size_t count_names(struct tf_bytes node_def, const char *attribute) {
  struct tf_bytes list = proto_field(proto_attribute(node_def, attribute), ATTR_LIST, 0);
  size_t count = 0;
  while (proto_field(list, ATTR_STRING, count).data)
    count++;
  return count;
}

static void list_chain(const struct nodes *chain, struct text *note) {
  text_add(note, "fused from ");
  for (size_t i = 0; i < chain->count; i++) {
    const struct agent_frame *line = line_of(chain->items[i]);
    text_addf(note, "%s%s", i ? ", " : "", chain->items[i]->kind->name);
    if (line && !on_one_line(chain))
      text_addf(note, " (%s:%u)", base_name(line->file), line->line);
  }
}

bool rewrite_explain_fusion(const struct node *last, struct tf_bytes node_def,
                            struct suspect *suspect, struct text *note) {
  /* One fused name, such as Gelu, may stand for several nodes. */
  enum { SPARE_STEPS = 6 };
  struct nodes chain = {0};
  size_t followers = count_names(node_def, "fused_ops"), unary = count_names(node_def, "op_names");
  if (!followers && !unary)
    return false;
  if (unary)
    chain_of_unary_ops(last, unary, &chain);
  for (size_t steps = 1; followers && !chain.count && steps <= followers + SPARE_STEPS; steps++)
    chain_from_contraction(last, steps, &chain);
  bool complete = unary ? chain.count == unary : chain.count != 0;
  if (!chain.count)
    add_node(&chain, last);
  *suspect = unary ? first_hazardous(&chain) : (struct suspect){0};
  if (!suspect->node)
    *suspect = (struct suspect){.node = chain.items[0], .guessed = !on_one_line(&chain)};
  suspect->guessed |= !complete;
  suspect->chain_length = complete ? unary : 0;
  if (suspect->chain_length)
    unary_math_bind();
  list_chain(&chain, note);
  if (!complete)
    text_add(note, " and ops before it");
  return true;
}

const struct node *rewrite_replay_chain(const struct node *last, size_t length, enum dtype dtype,
                                        double element, struct text *note) {
  struct nodes chain = {0};
  const struct node *culprit = NULL;
  double given = 0;
  chain_of_unary_ops(last, length, &chain);
  for (size_t i = 0; i < chain.count; i++) {
    double operand = element;
    if (!unary_math_apply(chain.items[i]->kind->name, dtype, &element))
      return NULL;
    if (!value_class_of(operand) && value_class_of(element)) {
      culprit = chain.items[i];
      given = operand;
    }
  }
  list_chain(&chain, note);
  if (culprit && culprit != chain.items[0]) {
    text_addf(note, "; the input shown is the first one's, and %s was given ", culprit->kind->name);
    text_add_number(note, given);
  }
  return culprit;
}

struct suspect rewrite_explain_folding(const struct node *folded) {
  struct nodes sources = {{folded}, 1};
  for (size_t i = 0; i < sources.count; i++)
    if (!(sources.items[i]->kind->type.traits & AGENT_OP_IGNORES_VALUES))
      for (size_t input = 0; input < NODE_KEPT_INPUTS; input++)
        add_node(&sources, sources.items[i]->inputs[input].node);
  return first_hazardous(&sources);
}
