#include "hooks/tensorflow/runtime/details.h"

#include "hooks/kit/checkpoints.h"
#include "hooks/tensorflow/graph/rewrites.h"
#include "hooks/tensorflow/registry.h"
#include "hooks/tensorflow/runtime/runs.h"

/* Where the first element of one of these classes lies, in bytes. SIZE_MAX if there is none. */
static size_t find_element(const struct agent_view *view, unsigned classes) {
  size_t size = dtype_info(view->dtype)->size;
  for (size_t at = 0; at < view->storage.bytes; at += size)
    if (value_class_of(dtype_read(view->dtype, (const char *)view->data + at)) & classes)
      return at;
  return SIZE_MAX;
}

/* Grappler turns x / sqrt(y) into x * rsqrt(y), so that a division by zero shows in the root. */
static void describe_division(const struct run *run, struct agent_details *details) {
  const struct node *root = run->kernel->node;
  if (!root || !root->latest_consumer || root->kind->type.family != AGENT_FAMILY_SQRT ||
      run->kernel->kind->type.family != AGENT_FAMILY_RSQRT)
    return;
  details->note = agent_name_of("the graph optimizer turned x / sqrt(y) into x * rsqrt(y)");
  if (find_element(&run->op.outputs[0], VALUE_NAN) != SIZE_MAX) {
    details->type = root->kind->type;
  } else {
    details->stack = root->latest_consumer->origin.place->site;
    details->type.name = root->latest_consumer->kind->type.name;
  }
}

static void describe_chain(const struct run *run, struct agent_details *details) {
  const struct agent_view *input = run->op.inputs, *output = run->op.outputs;
  if (!run->kernel->chain_length || input->storage.id == output->storage.id)
    return;
  size_t at = find_element(output, VALUE_NAN | VALUE_INF);
  if (at >= input->storage.bytes)
    return;
  char buffer[1024];
  struct text note = TEXT_OVER(buffer);
  double element = dtype_read(input->dtype, (const char *)input->data + at);
  const struct node *culprit = rewrite_replay_chain(run->kernel->node, run->kernel->chain_length,
                                                    input->dtype, element, &note);
  if (!culprit)
    return;
  details->stack = culprit->origin.place->site;
  details->scope = culprit->origin.scope ? culprit->origin.scope : details->scope;
  details->type = culprit->kind->type;
  details->note = agent_name_of(buffer);
}

static void describe(const struct agent_op *op, struct agent_details *details) {
  const struct run *run = op->context;
  const struct function *function = run->kernel->function;
  if (op->note) /* from a replay, which may also have put another op in its place */
    return;
  details->note = run->kernel->note;
  if (run->kernel->role == ROLE_CONVERT || run->kernel->role == ROLE_ENTRY ||
      run->kernel->role == ROLE_ASSIGN)
    details->file = python_checkpoint_being_loaded();
  if (run->operands.gpu && run->kernel->role == ROLE_XLA)
    details->note = agent_replay_refusal("XLA's programs are replayed only on the CPU");
  if (op->output_count && run->kernel->on_cpu) {
    describe_division(run, details);
    describe_chain(run, details);
  }
  const struct place *call = function ? function->latest_call : NULL;
  if (call && run->place->marks & PLACE_LIBRARY_FUNCTION && call->line != run->place->line)
    details->stack = call->site;
}

static agent_name name_tensor(const struct agent_op *op, const struct agent_view *view) {
  const struct run *run = op->context;
  const struct operand *variable = view->handle;
  if (!variable || run->kernel->scratch_mode)
    return 0;
  if (run->kernel->variable)
    return variable->index == 0 ? run->kernel->variable : 0;
  return (uintptr_t)registry_find(VARIABLE_NAME_BY_ADDRESS, (uintptr_t)variable->variable_identity);
}

/* The node's definition, in hexadecimal, has the op's attributes. */
static void write_call(const struct agent_op *op, struct text *json) {
  const struct run *run = op->context;
  struct tf_bytes *node_def = tf_kernel_definition(run->kernel->address);
  if (!node_def)
    return;
  text_add(json, "\"");
  for (size_t i = 0; i < node_def->length; i++)
    text_addf(json, "%02x", ((const unsigned char *)node_def->data)[i]);
  text_add(json, "\"");
  tf.TF_DeleteBuffer(node_def);
}

/* A storage's id is its buffer. */
static bool retain(const struct agent_op *op, const struct agent_view *input) {
  (void)op;
  if (input->data)
    tf_buffer_hold((struct tf_buffer *)input->storage.id);
  return input->data;
}

static void release(const struct agent_op *op, const struct agent_view *input) {
  (void)op;
  tf_buffer_release((struct tf_buffer *)input->storage.id);
}

const struct agent_host kernel_host = {
    "tensorflow",     .describe = describe, .write_call = write_call, .name_tensor = name_tensor,
    .retain = retain, .release = release};
