#include "hooks/tensorflow/abi/resources.h"

/* A variable's value starts within these words of it. */
#define FIRST_VALUE_WORD 2
#define LAST_VALUE_WORD 8

struct resource {
  const void *vtable;
  atomic_long references;
};

/* 0 until it is learnt. */
static atomic_int value_word;

struct found_resource {
  struct resource *resource;
  bool counted; /* a reference was taken */
};

/* A handle that owns its resource ends in a pointer to it. Other handles hold only a name. */
static struct found_resource find_resource(tf_context *context, const struct tf_tensor *handle) {
  if (handle->dtype != TF_RESOURCE || handle->elements != 1 || !handle->buffer)
    return (struct found_resource){0};
  struct resource *const *words = handle->buffer->data;
  struct resource *owned = words[tf.total_bytes(handle) / sizeof(void *) - 1];
  if (owned)
    return (struct found_resource){value_word || tf_is_mapped(owned) ? owned : NULL, false};
  tf_status status;
  void *named = NULL;
  tf.look_up_resource(&status, context, words, &named);
  return status.representation == tf.ok.representation ? (struct found_resource){named, true}
                                                       : (struct found_resource){0};
}

static void let_go(struct found_resource found) {
  if (found.counted)
    found.resource->references--;
}

static bool is_variable(struct found_resource found) {
  return found.resource && tf_is_instance(found.resource, tf.variable_vtable);
}

static const struct tf_tensor *value_at(struct found_resource variable, int word) {
  return (const struct tf_tensor *)((void *const *)variable.resource + word);
}

const void *tf_resource_identity(tf_context *context, const struct tf_tensor *handle) {
  struct found_resource found = find_resource(context, handle);
  let_go(found);
  return found.resource;
}

void tf_variable_learn(tf_context *context) {
  const struct tf_tensor *assigned = value_word ? NULL : tf.input(context, 1);
  if (!assigned || !assigned->buffer)
    return;
  struct found_resource found = find_resource(context, tf.input(context, 0));
  for (int word = FIRST_VALUE_WORD; is_variable(found) && !value_word && word <= LAST_VALUE_WORD;
       word++)
    if (value_at(found, word)->buffer == assigned->buffer &&
        value_at(found, word)->elements == assigned->elements)
      value_word = word;
  let_go(found);
  if (!value_word)
    agent_blind("TensorFlow's variables (unknown layout)",
                "use a release that docs/tensorflow.md lists");
}

static void view_value(const struct tf_tensor *value, struct tf_variable *variable,
                       struct agent_view *view, int64_t shape[MAX_RANK]) {
  tf_tensor_view(value, view, shape);
  variable->dtype = value->dtype;
  variable->held = value->buffer;
  if (variable->held)
    tf_buffer_hold(variable->held);
}

static void view_under_lock(tf_context *context, int input, struct found_resource found,
                            struct tf_variable *variable, struct agent_view *view,
                            int64_t shape[MAX_RANK]) {
  void *lock = NULL;
  tf_status ignored = tf.ok;
  tf.TF_MaybeLockVariableInputMutexesInOrder(context, false, false, &input, 1, NULL, &lock,
                                             &ignored);
  view_value(value_at(found, value_word), variable, view, shape);
  if (lock)
    tf.TF_ReleaseVariableInputLockHolder(lock);
}

bool tf_variable_view(tf_context *context, int input, bool is_reference,
                      struct tf_variable *variable, struct agent_view *view,
                      int64_t shape[MAX_RANK]) {
  *variable = (struct tf_variable){0};
  if (is_reference) {
    struct tf_tensor copy;
    tf.copy_reference_input(&copy, context, input, false);
    view_value(&copy, variable, view, shape);
    tf.destroy_tensor(&copy);
    return true;
  }
  struct found_resource found = find_resource(context, tf.input(context, input));
  bool readable = value_word && is_variable(found);
  if (readable) {
    variable->identity = found.resource;
    view_under_lock(context, input, found, variable, view, shape);
  }
  let_go(found);
  return readable;
}

bool tf_variable_holds(tf_context *context, const struct tf_tensor *handle,
                       const struct tf_buffer *buffer) {
  struct found_resource found = find_resource(context, handle);
  bool holds = value_word && is_variable(found) && value_at(found, value_word)->buffer == buffer;
  let_go(found);
  return holds;
}
