#include "hooks/tensorflow/graph/nodes.h"

#include "common/base/text.h"
#include "hooks/tensorflow/abi/proto.h"
#include "hooks/tensorflow/graph/functions.h"
#include "hooks/tensorflow/registry.h"

/* The graph of the node that this thread is describing. */
static AGENT_THREAD_LOCAL const tf_graph *building;

struct graph *graph_at(const tf_graph *address) {
  return registry_find(GRAPH_BY_ADDRESS, (uintptr_t)address);
}

static uint64_t node_key(const struct graph *graph, const char *name, size_t length) {
  return hash_combine(hash_bytes(name, length), (uintptr_t)graph);
}

struct node *node_named(const struct graph *graph, const char *name, size_t length) {
  return registry_find(NODE_BY_NAME, node_key(graph, name, length));
}

/* An imported node may lie where one of a deleted graph did. */
struct node *node_at(tf_operation *operation) {
  struct node *node = registry_find(NODE_BY_ADDRESS, (uintptr_t)operation);
  if (node && node->name_hash == (uint32_t)hash_string(tf.TF_OperationName(operation)))
    return node;
  return NULL;
}

struct node *node_input(const struct node *node, size_t index) {
  struct edge edge = node->inputs[index];
  for (struct node *input; (input = edge.node);) {
    const struct callee *callee = input->callees;
    if (callee && !*callee->label && function_result(callee->function, edge.index))
      edge = callee->function->results[edge.index];
    else if (input->kind->role == ROLE_PLUMBING && input->inputs[0].node)
      edge = input->inputs[0];
    else
      break;
  }
  return edge.node;
}

static void add_callees(struct graph *graph, struct node *node, tf_operation *operation,
                        const char *attribute, const char *label_format) {
  struct tf_bytes *value = tf.TF_NewBuffer(), name;
  tf_status *status = tf.TF_NewStatus();
  tf.TF_OperationGetAttrValueProto(operation, attribute, value, status);
  for (size_t i = 0; (name = proto_function(*value, i)).data; i++) {
    struct function *function = function_named(name);
    struct callee *callee = function ? registry_allocate(sizeof *callee) : NULL;
    if (!callee)
      continue;
    *callee = (struct callee){.next = node->callees, .function = function};
    struct text label = TEXT_OVER(callee->label);
    text_addf(&label, label_format, i);
    node->callees = callee;
    if (function->graph->differentiates)
      graph->differentiates = true;
  }
  tf.TF_DeleteStatus(status);
  tf.TF_DeleteBuffer(value);
}

static void find_callees(struct graph *graph, struct node *node, tf_operation *operation) {
  static const struct {
    const char *kinds, *attribute, *label_format;
  } calls[] = {
      {"*PartitionedCall", "f", ""},  {"*While", "body", "body"},
      {"*While", "cond", "cond"},     {"*If", "then_branch", "then"},
      {"*If", "else_branch", "else"}, {"*Case", "branches", "branch%zu"},
  };
  for (size_t i = 0; i < ARRAY_LENGTH(calls); i++)
    if (op_kind_is(node->kind, calls[i].kinds))
      add_callees(graph, node, operation, calls[i].attribute, calls[i].label_format);
}

static void connect_inputs(struct node *node, tf_operation *operation) {
  int count = tf.TF_OperationNumInputs(operation);
  for (int i = 0; i < count && i < NODE_KEPT_INPUTS; i++) {
    struct tf_output source = tf.TF_OperationInput((struct tf_output){operation, i});
    struct node *input = source.operation ? node_at(source.operation) : NULL;
    node->inputs[i] = (struct edge){input, source.index};
    if (input && !node->origin.forward)
      input->latest_consumer = node;
  }
}

uint32_t node_marks_of_write(const struct place *place) {
  return (place->marks & PLACE_METRIC ? NODE_HOLDS_METRIC : 0) |
         (place->marks & PLACE_TRACKS_LOSS ? NODE_HOLDS_LOSS : 0) |
         (place->marks & PLACE_LOWERS_LOSS_SCALE ? NODE_HOLDS_LOSS_SCALE : 0);
}

/* XLA shows only its arguments, so these must say what kind of variable they are. */
static void mark_written_variable(const struct node *write) {
  struct node *handle = node_input(write, 0);
  if (handle)
    handle->marks |= node_marks_of_write(write->origin.place);
}

/* A callee's first arguments are the call's inputs, but for a branch's condition. */
static void inherit_variable_marks(const struct node *call, tf_operation *operation) {
  enum { INHERITED = NODE_HOLDS_METRIC | NODE_HOLDS_LOSS | NODE_HOLDS_LOSS_SCALE };
  int first = op_kind_is(call->kind, "*If *Case"), count = tf.TF_OperationNumInputs(operation);
  for (const struct callee *callee = call->callees; callee; callee = callee->next) {
    for (int i = first; i < count; i++) {
      const struct node *argument = function_argument(callee->function, i - first);
      if (!argument || !(argument->marks & INHERITED))
        continue;
      struct node *input =
          node_at(tf.TF_OperationInput((struct tf_output){operation, i}).operation);
      if (input)
        input->marks |= argument->marks & INHERITED;
    }
  }
}

static void record_node(struct graph *graph, tf_operation *operation) {
  struct node *node = registry_allocate(sizeof *node);
  if (!node)
    return;
  struct tf_bytes name = bytes_of(tf.TF_OperationName(operation));
  node->origin = origin_here();
  node->kind = op_kind_named(tf.TF_OperationOpType(operation));
  node->name_hash = (uint32_t)hash_string(name.data);
  if (node->origin.phase == PHASE_BACKWARD)
    graph->differentiates = true;
  connect_inputs(node, operation);
  if (node->kind->role == ROLE_ASSIGN || node->kind->role == ROLE_UPDATE)
    mark_written_variable(node);
  if (node->kind->role == ROLE_CALL) {
    find_callees(graph, node, operation);
    inherit_variable_marks(node, operation);
  }
  registry_put(NODE_BY_NAME, node_key(graph, name.data, name.length), node);
  registry_put(NODE_BY_ADDRESS, (uintptr_t)operation, node);
}

TF_INTERPOSE(tf_graph *, new_graph, "TF_NewGraph", (void)) {
  tf_graph *graph = real_new_graph()();
  if (tf_watching())
    registry_put(GRAPH_BY_ADDRESS, (uintptr_t)graph, registry_allocate(sizeof(struct graph)));
  return graph;
}

TF_INTERPOSE(void *, new_operation, "TF_NewOperation",
             (tf_graph * graph, const char *type, const char *name)) {
  building = graph;
  return real_new_operation()(graph, type, name);
}

TF_INTERPOSE(tf_operation *, finish_operation, "TF_FinishOperation",
             (void *description, tf_status *status)) {
  tf_operation *operation = real_finish_operation()(description, status);
  struct graph *graph = operation && tf_watching() ? graph_at(building) : NULL;
  if (graph)
    record_node(graph, operation);
  return operation;
}
