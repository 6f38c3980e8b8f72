#include "hooks/tensorflow/runtime/datasets.h"

#include "hooks/tensorflow/abi/proto.h"
#include "hooks/tensorflow/abi/resources.h"
#include "hooks/tensorflow/registry.h"

struct pipeline {
  struct pipeline *_Atomic merged_into;
  uint64_t serial;
};

static struct pipeline *root_of(struct pipeline *pipeline) {
  while (pipeline && pipeline->merged_into)
    pipeline = pipeline->merged_into;
  return pipeline;
}

/* The older one lives on, with whatever it carries. */
static struct pipeline *merge(struct pipeline *a, struct pipeline *b) {
  a = root_of(a);
  b = root_of(b);
  if (!a || !b || a == b)
    return a ? a : b;
  struct pipeline *older = a->serial < b->serial ? a : b, *newer = older == a ? b : a;
  newer->merged_into = older;
  return older;
}

/* Of a dataset, an optional or an iterator. */
static uint64_t key_of(tf_context *context, const struct tf_tensor *tensor) {
  if (tensor->dtype == TF_RESOURCE)
    return (uintptr_t)tf_resource_identity(context, tensor);
  return tensor->dtype == TF_VARIANT ? (uintptr_t)tensor->buffer : 0;
}

static struct pipeline *pipeline_of_input(tf_context *context, int index) {
  uint64_t key = key_of(context, tf.input(context, index));
  return key ? root_of(registry_find(PIPELINE_BY_ADDRESS, key)) : NULL;
}

/* A dataset that is made inside a pipeline's function, as by interleave, is part of that one. */
static struct pipeline *pipeline_of_dataset(const struct kernel *kernel, tf_context *context) {
  static _Atomic uint64_t count;
  struct pipeline *pipeline = kernel->function ? root_of(kernel->function->pipeline) : NULL;
  for (int i = tf.TF_NumInputs(context); i--;)
    if (tf.input(context, i)->dtype == TF_VARIANT)
      pipeline = merge(pipeline, pipeline_of_input(context, i));
  if (!pipeline && (pipeline = registry_allocate(sizeof *pipeline)))
    pipeline->serial = count++;
  return pipeline;
}

struct pipeline *pipeline_of_kernel(const struct kernel *kernel, tf_context *context) {
  switch (kernel->role) {
  case ROLE_DATASET:
    return pipeline_of_dataset(kernel, context);
  case ROLE_RESULT:
    return kernel->function ? root_of(kernel->function->pipeline) : NULL;
  case ROLE_MAKE_ITERATOR:
  case ROLE_NEXT_ELEMENT:
  case ROLE_NEXT_OPTIONAL:
  case ROLE_UNWRAP_OPTIONAL:
    return pipeline_of_input(context, 0);
  default:
    return NULL;
  }
}

/* Each iterator makes the datasets again, with the same functions. */
static void adopt_functions(struct pipeline *pipeline, const struct kernel *kernel) {
  struct tf_bytes *node_def = tf_kernel_definition(kernel->address), value;
  for (size_t i = 0; node_def && (value = proto_nth_attribute(*node_def, i)).data; i++) {
    struct tf_bytes name = proto_function(value, 0);
    struct function *function = name.data ? function_named(name) : NULL;
    if (function)
      function->pipeline = merge(function->pipeline, pipeline);
  }
  if (node_def)
    tf.TF_DeleteBuffer(node_def);
}

static void adopt(struct pipeline *pipeline, tf_context *context, const struct tf_tensor *tensor) {
  uint64_t key = tensor ? key_of(context, tensor) : 0;
  if (key)
    registry_put(PIPELINE_BY_ADDRESS, key, pipeline);
}

void pipeline_adopt_outputs(struct pipeline *pipeline, const struct kernel *kernel,
                            tf_context *context) {
  static struct pipeline unknown;
  switch (kernel->role) {
  case ROLE_DATASET:
    adopt_functions(pipeline, kernel);
    adopt(pipeline, context, tf.TF_NumOutputs(context) ? tf_context_output(context, 0) : NULL);
    break;
  case ROLE_MAKE_ITERATOR:
    adopt(pipeline, context, tf.input(context, 1));
    break;
  case ROLE_NEXT_OPTIONAL:
    adopt(pipeline ? pipeline : &unknown, context, tf_context_output(context, 0));
    break;
  case ROLE_WRAP_OPTIONAL:
    adopt(NULL, context, tf_context_output(context, 0));
    break;
  default:
    break;
  }
}
