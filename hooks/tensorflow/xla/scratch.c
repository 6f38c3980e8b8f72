#include "hooks/tensorflow/xla/scratch.h"

#include <pthread.h>
#include <string.h>

/* A variable of this name belongs to its handle. */
#define ANONYMOUS "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

struct tf_eager_api tf_eager;
AGENT_THREAD_LOCAL enum scratch_mode scratch_mode;

static void *_Atomic context;
static bool is_possible;

static void bind(void) {
#define BINDING(result, name, parameters) {#name, &tf_eager.name},
  static const struct symbol_binding bindings[] = {TF_EAGER_FUNCTIONS(BINDING)};
  const char *missing = tf_bind_symbols(bindings, ARRAY_LENGTH(bindings));
  char what[200];
  struct text text = TEXT_OVER(what);
  if ((is_possible = !missing))
    return;
  text_addf(&text, "the inside of XLA regions (this release lacks %s)", missing);
  agent_unwatched(what, "a finding names the region, and TFC_UNFUSE=1 gives the line");
}

bool scratch_is_possible(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, bind);
  return is_possible;
}

bool status_is_ok(const tf_status *status) {
  return tf.TF_GetCode(status) == 0;
}

void *scratch_open(tf_status *status) {
  /* A ConfigProto: device_count {key: "GPU" value: 0}, inter_op_parallelism_threads: 1. */
  static const char configuration[] = "\x0a\x07\x0a\x03GPU\x10\x00\x28\x01";
  void *options = tf_eager.TFE_NewContextOptions();
  scratch_mode = SCRATCH_COMPILED;
  tf_eager.TFE_ContextOptionsSetConfig(options, configuration, sizeof configuration - 1, status);
  context = status_is_ok(status) ? tf_eager.TFE_NewContext(options, status) : NULL;
  tf_eager.TFE_DeleteContextOptions(options);
  return context;
}

void *scratch_context(void) {
  return context;
}

void scratch_close(void) {
  if (context)
    tf_eager.TFE_DeleteContext(context);
  context = NULL;
}

tf_handle *scratch_tensor(const struct held_tensor *tensor, tf_status *status) {
  size_t bytes = tf_eager.TF_DataTypeSize(tensor->dtype);
  for (int i = 0; i < tensor->rank; i++)
    bytes *= tensor->shape[i];
  struct tf_c_tensor *made =
      status_is_ok(status) ? tf.TF_AllocateTensor(tensor->dtype, tensor->shape, tensor->rank, bytes)
                           : NULL;
  if (!made) {
    if (status_is_ok(status))
      tf.TF_SetStatus(status, TF_RESOURCE_EXHAUSTED, "out of memory");
    return NULL;
  }
  if (tensor->copy)
    memcpy(tf.TF_TensorData(made), tensor->copy, bytes);
  struct tf_buffer **buffer = &made->interface->tensor.buffer, *own = *buffer;
  *buffer = tensor->buffer ? tensor->buffer : own;
  tf_handle *handle = tf_eager.TFE_NewTensorHandle(made, status);
  *buffer = own;
  tf.TF_DeleteTensor(made);
  return handle;
}

static void *new_op(const char *name, tf_handle **inputs, int count, tf_status *status) {
  void *op = status_is_ok(status) ? tf_eager.TFE_NewOp(context, name, status) : NULL;
  for (int i = 0; op && i < count && status_is_ok(status); i++)
    tf_eager.TFE_OpAddInput(op, inputs[i], status);
  return op;
}

static void execute(void *op, tf_handle **results, int count, tf_status *status) {
  if (status_is_ok(status))
    tf_eager.TFE_Execute(op, results, &count, status);
  if (op)
    tf_eager.TFE_DeleteOp(op);
}

tf_handle *scratch_variable(const struct held_tensor *value, tf_status *status) {
  tf_handle *operands[] = {NULL, scratch_tensor(value, status)};
  void *op = new_op("VarHandleOp", NULL, 0, status);
  if (op) {
    tf_eager.TFE_OpSetAttrType(op, "dtype", value->dtype);
    tf_eager.TFE_OpSetAttrShape(op, "shape", value->shape, value->rank, status);
    tf_eager.TFE_OpSetAttrString(op, "shared_name", ANONYMOUS, strlen(ANONYMOUS));
  }
  execute(op, &operands[0], 1, status);
  execute(new_op("AssignVariableOp", operands, 2, status), NULL, 0, status);
  scratch_drop(&operands[1], 1);
  return operands[0];
}

tf_handle *scratch_read(tf_handle *variable, int dtype, tf_status *status) {
  tf_handle *value = NULL;
  void *op = new_op("ReadVariableOp", &variable, 1, status);
  if (op)
    tf_eager.TFE_OpSetAttrType(op, "dtype", dtype);
  execute(op, &value, 1, status);
  return value;
}

void scratch_call(const char *function, enum scratch_mode mode, tf_handle **inputs, int input_count,
                  tf_handle **results, int result_count, tf_status *status) {
  enum scratch_mode outer = scratch_mode;
  void *op = new_op(function, inputs, input_count, status);
  if (op)
    tf.TFE_OpSetAttrBool(op, "_XlaMustCompile", mode == SCRATCH_COMPILED);
  scratch_mode = mode;
  execute(op, results, result_count, status);
  scratch_mode = outer;
}

void scratch_drop(tf_handle **handles, int count) {
  for (int i = 0; i < count; i++) {
    if (handles[i])
      tf_eager.TFE_DeleteTensorHandle(handles[i]);
    handles[i] = NULL;
  }
}
