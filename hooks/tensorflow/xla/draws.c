#include "hooks/tensorflow/xla/draws.h"

#include "hooks/tensorflow/abi/proto.h"

#include <string.h>

#define MAX_OPERANDS 8
#define MAX_NAME 128

static atomic_bool has_failed;

static void copy_attributes(const struct kernel *kernel, void *description, tf_status *status) {
  char key[MAX_NAME];
  struct tf_bytes *node_def = tf_kernel_definition(kernel->address), entry;
  for (size_t i = 0; node_def && (entry = proto_field(*node_def, NODE_DEF_ATTR, i)).data; i++) {
    struct tf_bytes value = proto_field(entry, MAP_VALUE, 0);
    if (BYTES_COPY(key, proto_field(entry, MAP_KEY, 0))[0] != '_' && status_is_ok(status))
      tf_eager.TF_SetAttrValueProto(description, key, value.data, value.length, status);
  }
  if (node_def)
    tf.TF_DeleteBuffer(node_def);
}

/* Adds a function of the one op to the scratch context. */
static void define(const char *name, const struct kernel *kernel, tf_context *context,
                   tf_status *status) {
  struct tf_output inputs[MAX_OPERANDS] = {0}, outputs[MAX_OPERANDS] = {0};
  int input_count = tf.TF_NumInputs(context), output_count = tf.TF_NumOutputs(context);
  tf_graph *graph = tf_eager.TF_NewGraph();
  for (int i = 0; i < input_count && status_is_ok(status); i++) {
    void *argument =
        tf_eager.TF_NewOperation(graph, "Placeholder", (char[]){(char)('a' + i), '\0'});
    tf_eager.TF_SetAttrType(argument, "dtype", tf.input(context, i)->dtype);
    inputs[i] = (struct tf_output){tf_eager.TF_FinishOperation(argument, status), 0};
  }
  if (status_is_ok(status)) {
    void *description = tf_eager.TF_NewOperation(graph, kernel->kind->name, "draw");
    for (int i = 0; i < input_count; i++)
      tf_eager.TF_AddInput(description, inputs[i]);
    copy_attributes(kernel, description, status);
    tf_operation *draw = tf_eager.TF_FinishOperation(description, status);
    for (int i = 0; i < output_count; i++)
      outputs[i] = (struct tf_output){draw, i};
  }
  void *function =
      status_is_ok(status)
          ? tf_eager.TF_GraphToFunction(graph, name, false, -1, NULL, input_count, inputs,
                                        output_count, outputs, NULL, NULL, NULL, status)
          : NULL;
  if (function) {
    tf_eager.TFE_ContextAddFunction(scratch_context(), function, status);
    tf_eager.TF_DeleteFunction(function);
  }
  tf_eager.TF_DeleteGraph(graph);
}

static tf_handle *handle_of(const struct tf_tensor *tensor, tf_status *status) {
  struct agent_view view;
  int64_t shape[MAX_RANK];
  tf_tensor_view(tensor, &view, shape);
  return scratch_tensor(
      &(struct held_tensor){tensor->buffer, tensor->dtype, (int)view.rank, shape, NULL}, status);
}

static void overwrite(const struct tf_tensor *output, tf_handle *result, tf_status *status) {
  struct tf_c_tensor *drawn =
      status_is_ok(status) ? tf_eager.TFE_TensorHandleResolve(result, status) : NULL;
  if (!drawn)
    return;
  if (output && output->buffer &&
      tf.total_bytes(output) == tf.total_bytes(&drawn->interface->tensor))
    memcpy(output->buffer->data, tf.TF_TensorData(drawn), tf.total_bytes(output));
  tf.TF_DeleteTensor(drawn);
}

/* Compiled alone, such an op gives the numbers that it gave inside the region. */
void draws_repeat(const struct kernel *kernel, tf_context *context) {
  static atomic_uint count;
  int input_count = tf.TF_NumInputs(context), output_count = tf.TF_NumOutputs(context);
  if (!op_kind_is(kernel->kind,
                  "StatelessRandom* Stateless*TruncatedNormal* StatelessMultinomial") ||
      tf_context_failed(context) || input_count > MAX_OPERANDS || output_count > MAX_OPERANDS)
    return;
  char name[MAX_NAME];
  struct text text = TEXT_OVER(name);
  text_addf(&text, "tfc_draw_%u", ++count);
  tf_handle *inputs[MAX_OPERANDS] = {0}, *results[MAX_OPERANDS] = {0};
  tf_status *status = tf.TF_NewStatus();
  define(name, kernel, context, status);
  for (int i = 0; i < input_count; i++)
    inputs[i] = handle_of(tf.input(context, i), status);
  scratch_call(name, SCRATCH_COMPILED, inputs, input_count, results, output_count, status);
  for (int i = 0; i < output_count; i++)
    overwrite(tf_context_output(context, i), results[i], status);
  has_failed |= !status_is_ok(status);
  scratch_drop(inputs, input_count);
  scratch_drop(results, output_count);
  tf.TF_DeleteStatus(status);
}

bool draws_take_failure(void) {
  return atomic_exchange(&has_failed, false);
}
