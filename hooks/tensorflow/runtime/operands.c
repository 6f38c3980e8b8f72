#include "hooks/tensorflow/runtime/operands.h"

#include <stdlib.h>

/* What an assignment replaces cannot explain what it writes. */
enum { GROUP_OLD_VALUE = 1, GROUP_NEW_VALUE };

static bool uses_variables(const struct kernel *kernel) {
  return kernel->role == ROLE_READ_VARIABLE || kernel->role == ROLE_ASSIGN ||
         kernel->role == ROLE_UPDATE || kernel->role == ROLE_XLA;
}

static bool reserve(struct operands *operands, size_t capacity) {
  operands->input_count = operands->count = 0;
  operands->views = operands->inline_views;
  operands->extras = operands->inline_extras;
  if (capacity <= INLINE_OPERANDS)
    return true;
  operands->views =
      agent_needs(malloc(capacity * (sizeof(struct agent_view) + sizeof(struct operand))));
  operands->extras = (struct operand *)(operands->views + capacity);
  return operands->views != NULL;
}

static struct agent_view *add_operand(struct operands *operands, int index) {
  struct operand *operand = &operands->extras[operands->count];
  operand->held = NULL;
  operand->index = index;
  operand->is_variable = operand->is_reference = operand->had_value = false;
  return &operands->views[operands->count++];
}

static struct operand *extra_of(const struct operands *operands, const struct agent_view *view) {
  return &operands->extras[view - operands->views];
}

static void place(const struct operands *operands, tf_context *context, enum operand_side side,
                  struct agent_view *view) {
  if (operands->gpu)
    gpu_place_view(operands->gpu, context, side, extra_of(operands, view)->index, view);
}

static struct agent_view *add_tensor(struct operands *operands, const struct tf_tensor *tensor,
                                     int index) {
  struct agent_view *view = add_operand(operands, index);
  tf_tensor_view(tensor, view, extra_of(operands, view)->shape);
  return view;
}

static struct agent_view *add_variable(struct operands *operands, tf_context *context, int input,
                                       bool is_reference) {
  struct tf_variable variable;
  struct agent_view *view = add_operand(operands, input);
  struct operand *operand = extra_of(operands, view);
  if (!tf_variable_view(context, input, is_reference, &variable, view, operand->shape)) {
    operands->count--;
    return NULL;
  }
  place(operands, context, OPERAND_VARIABLE, view);
  view->handle = operand;
  operand->variable_identity = variable.identity;
  operand->held = variable.held;
  operand->dtype = variable.dtype;
  operand->is_variable = true;
  operand->is_reference = is_reference;
  operand->had_value = variable.held != NULL;
  return view;
}

static void add_input(struct operands *operands, const struct kernel *kernel, tf_context *context,
                      int index) {
  tf_status ignored = tf.ok;
  bool is_reference = kernel->takes_references && tf.TF_IsRefInput(context, index, &ignored);
  const struct tf_tensor *tensor = is_reference ? NULL : tf.input(context, index);
  if (is_reference || (tensor->dtype == TF_RESOURCE && uses_variables(kernel))) {
    struct agent_view *view = add_variable(operands, context, index, is_reference);
    if (view) {
      view->flags = AGENT_VIEW_MUTABLE;
      view->role = AGENT_ROLE_WEIGHT;
    }
    if (view && kernel->role == ROLE_ASSIGN)
      view->group = GROUP_OLD_VALUE;
    return;
  }
  struct agent_view *view = add_tensor(operands, tensor, index);
  place(operands, context, OPERAND_INPUT, view);
  /* Kernels write their result over an input that nobody else needs. */
  if (tensor->buffer && kernel->role == ROLE_COMPUTE)
    view->flags = AGENT_VIEW_REUSABLE;
  else if (kernel->role != ROLE_VIEW && kernel->role != ROLE_ASSIGN)
    view->flags = AGENT_VIEW_MUTABLE;
}

static bool fills_pipeline(const struct kernel *kernel) {
  return kernel->role == ROLE_DATASET || kernel->role == ROLE_RESULT;
}

bool operands_read_inputs(struct operands *operands, const struct kernel *kernel,
                          tf_context *context, const struct agent_view *channel) {
  int inputs = tf.TF_NumInputs(context);
  /* Any input may come back as an output, and the channel may be both. */
  if (!reserve(operands, 2 * (size_t)inputs + tf.TF_NumOutputs(context) + (channel ? 2 : 0)))
    return false;
  for (int i = 0; i < inputs && i < kernel->input_limit; i++)
    add_input(operands, kernel, context, i);
  if (channel)
    *add_operand(operands, -1) = *channel;
  operands->input_count = operands->count;
  return true;
}

static void release(struct operand *operand) {
  if (operand->held)
    tf_buffer_release(operand->held);
  operand->held = NULL;
}

/* Holding on makes an update copy the variable. That is free if something else holds it too. */
void operands_release_variables(struct operands *operands, const struct kernel *kernel) {
  enum { VARIABLE_AND_HOOK = 2 };
  for (uint32_t i = 0; i < operands->input_count; i++) {
    struct operand *operand = &operands->extras[i];
    if (operand->is_variable && operand->held && kernel->role != ROLE_ASSIGN &&
        operand->held->references <= VARIABLE_AND_HOOK)
      release(operand);
  }
}

static void read_variable_again(struct operands *operands, const struct kernel *kernel,
                                tf_context *context, uint32_t input) {
  struct agent_view *before = &operands->views[input];
  const struct operand *old = &operands->extras[input];
  /* An asynchronous kernel may report a failure while it still holds the variable's lock. */
  struct agent_view *after = tf_context_failed(context)
                                 ? NULL
                                 : add_variable(operands, context, old->index, old->is_reference);
  bool moved = !after || before->storage.id != after->storage.id || before->data != after->data ||
               before->storage.bytes != after->storage.bytes;
  /* The kernel may have freed the old buffer. */
  if (moved && !old->held)
    before->dtype = DTYPE_OTHER;
  if (!after)
    return;
  after->handle = before->handle;
  extra_of(operands, after)->had_value = old->had_value;
  if (kernel->role == ROLE_READ_VARIABLE && !moved)
    after->flags = AGENT_VIEW_ALIAS;
  if (kernel->role == ROLE_ASSIGN)
    after->group = GROUP_NEW_VALUE;
}

static bool shares_input(const struct operands *operands, const struct agent_view *output) {
  for (uint32_t i = 0; i < operands->input_count; i++)
    if (operands->views[i].storage.id == output->storage.id)
      return true;
  return false;
}

static uint32_t output_flags(const struct operands *operands, const struct kernel *kernel,
                             const struct agent_view *output, int index) {
  if (index >= kernel->first_unwritten_output)
    return AGENT_VIEW_UNWRITTEN;
  if (index >= kernel->first_dependent_output)
    return AGENT_VIEW_FOLLOWS_FIRST;
  return kernel->role == ROLE_VIEW && shares_input(operands, output) ? AGENT_VIEW_ALIAS : 0;
}

/* A TensorArray, a stack or a queue takes in the values that come with its handle. */
static void add_filled_resource(struct operands *operands, tf_context *context) {
  if (operands->input_count > 1 && operands->views[0].dtype == DTYPE_CONTAINER &&
      !operands->extras[0].is_variable && tf.input(context, 0)->dtype == TF_RESOURCE)
    add_tensor(operands, tf.input(context, 0), -1);
}

void operands_read_outputs(struct operands *operands, const struct kernel *kernel,
                           tf_context *context, const struct agent_view *channel) {
  int outputs = tf_context_failed(context) ? 0 : tf.TF_NumOutputs(context);
  for (int i = 0; i < outputs && i < kernel->output_limit; i++) {
    const struct tf_tensor *tensor = tf_context_output(context, i);
    if (!tensor)
      continue;
    struct agent_view *view = add_tensor(operands, tensor, i);
    place(operands, context, OPERAND_OUTPUT, view);
    view->flags = output_flags(operands, kernel, view, i);
  }
  for (uint32_t i = 0; i < operands->input_count; i++)
    if (operands->extras[i].is_variable)
      read_variable_again(operands, kernel, context, i);
  if (channel && fills_pipeline(kernel)) {
    struct agent_view *view = add_operand(operands, -1);
    *view = *channel;
    view->flags = AGENT_VIEW_PIPELINE;
  } else if (kernel->role == ROLE_COMPUTE) {
    add_filled_resource(operands, context);
  }
}

void operands_finish(struct operands *operands) {
  for (uint32_t i = 0; i < operands->count; i++)
    release(&operands->extras[i]);
  if (operands->views != operands->inline_views)
    free(operands->views);
}
