#include "hooks/torch/operands.h"

#include "hooks/kit/deferred.h"
#include "hooks/torch/compile/unseen.h"
#include "hooks/torch/groups.h"
#include "hooks/torch/known_code.h"
#include "hooks/torch/modules.h"
#include "hooks/torch/tensors.h"

#include <math.h>

static bool is_numbers(struct values items) {
  return items.begin < items.end && items.begin->tag == layout.integer_tag;
}

bool operands_include_wrapper(struct values values) {
  for (const struct value *value = values.begin; value < values.end; value++) {
    if (value->tag == layout.tensor_tag && tensor_form(value->tensor) == TENSOR_WRAPPER)
      return true;
    if (value->tag == layout.list_tag && !is_numbers(value->list->items) &&
        operands_include_wrapper(value->list->items))
      return true;
  }
  return false;
}

struct argument {
  const struct value *value;
  uint8_t use;
  uint32_t group;
  bool is_first, outlives_op;
};

/* Past the first few, only a non-finite number has anything to explain. */
static void add_scalar(struct call *call, double number) {
  if (call->op.scalar_count < MAX_SCALARS)
    call->scalars[call->op.scalar_count++] = number;
  else if (!isfinite(number))
    call->scalars[MAX_SCALARS - 1] = number;
}

static bool hold(struct call *call, const struct tensor *tensor) {
  tensor_handle *handle = APPEND(call->held);
  if (handle && torch.new_handle((tensor_handle)&tensor, handle) == 0)
    return true;
  call->held.count -= handle != NULL;
  return false;
}

/* False for an op that gives first values. */
static bool is_update(const struct call *call) {
  if (call->info->role == ROLE_COPIES)
    return !known_code_is_running(KNOWN_CODE_LOAD_STATE);
  return call->info->role == ROLE_ORDINARY || call->info->role == ROLE_MAY_SCALE_LOSS ||
         call->info->role == ROLE_UPDATES_SCALE;
}

/* A tensor is a weight from when the forward pass first computes with it. Until then, writes give
 * it a first value. */
static void note_if_weight(const struct call *call, const struct agent_view *view) {
  if (call->op.phase != PHASE_FORWARD || !tensor_is_trained_leaf(view->handle) ||
      !torch.grad_mode_enabled())
    return;
  view_set_role(view, AGENT_ROLE_WEIGHT, 0);
  if (call->place.scope)
    python_defer(modules_reread_innermost);
}

/* An integer that is promoted or cast can overflow float16, though no float input is large. */
static bool may_become_float(const struct operator_info *info, const struct agent_view *view) {
  return view->dtype == DTYPE_BOOL ? info->type.family == AGENT_FAMILY_CAST : !info->takes_indices;
}

static void add_input(struct torch_thread *thread, struct argument argument,
                      enum tensor_form form) {
  struct call *call = &thread->call;
  struct agent_view *view = APPEND(call->inputs);
  bool first_sight = false;
  /* An op on a sparse tensor may replace the tensor that holds its values. */
  if (!view || !tensor_read(argument.value->tensor, form, view) ||
      ((!argument.outlives_op || form == TENSOR_SPARSE) && !hold(call, view->handle))) {
    call->inputs.count -= view != NULL;
    return;
  }
  struct known_storage known = view_identify(view, &first_sight);
  view->group = argument.group;
  view->flags = argument.use & ARGUMENT_WRITTEN ? AGENT_VIEW_MUTABLE : 0;
  if (form != TENSOR_DENSE)
    call->op.type.traits &= ~AGENT_OP_ELEMENTWISE;
  if (form == TENSOR_SPARSE && argument.is_first)
    call->is_on_sparse = true;
  else if (form == TENSOR_SPARSE && !call->is_on_sparse && !call->info->pairs_lists &&
           (call->op.type.family == AGENT_FAMILY_ADD || call->op.type.family == AGENT_FAMILY_SUB))
    call->op.type.traits |= AGENT_OP_SCATTERS;
  if (!view_is_float(view)) {
    if (may_become_float(call->info, view))
      call->op.type.traits &= ~AGENT_OP_SELECTS;
    return;
  }
  if (first_sight && call->op.phase == PHASE_BACKWARD && !call->place.fused) {
    known.is_saved = true;
    torch_storage_update(view_storage(view), known);
  } else if (known.is_from_region && !call->place.fused) {
    unseen_claim(thread, view);
  } else if (first_sight && !unseen_claim(thread, view) && !view->rank) {
    view->flags |= AGENT_VIEW_MEANT; /* a number that the bindings put in a tensor */
  }
  if (known.is_saved && call->op.phase == PHASE_BACKWARD)
    view->flags |= AGENT_VIEW_SAVED;
  if (!known.has_role && !view->flags && !thread->is_replaying)
    note_if_weight(call, view);
}

static void add_written(struct call *call, struct argument argument) {
  const struct tensor *tensor = argument.value->tensor;
  if (!argument.outlives_op && !hold(call, tensor))
    return;
  struct written_tensor *written = APPEND(call->written);
  if (!written)
    return;
  const void *storage = tensor_storage(tensor);
  *written = (struct written_tensor){
      .tensor = tensor,
      .bytes_before = storage ? FIELD(uint64_t, storage, layout.storage_bytes) : 0,
      .group = argument.group,
      .is_update = is_update(call),
      .is_statistic = argument.use & ARGUMENT_STATISTIC,
  };
}

static void add_tensor(struct torch_thread *thread, struct argument argument) {
  struct call *call = &thread->call;
  enum tensor_form form = tensor_form(argument.value->tensor);
  double number;
  if (form == TENSOR_NOTHING)
    return;
  /* Scalars count after tensors, so a number that comes first has to stay a tensor. */
  if (form == TENSOR_DENSE && !argument.is_first &&
      tensor_as_number(argument.value->tensor, &number)) {
    add_scalar(call, number);
    return;
  }
  if (argument.use & ARGUMENT_READ)
    add_input(thread, argument, form);
  if (argument.use & ARGUMENT_WRITTEN)
    add_written(call, argument);
}

/* Collectives take lists of lists. */
static void add_tensors(struct torch_thread *thread, struct argument argument,
                        struct values items) {
  for (argument.value = items.begin; argument.value < items.end; argument.value++)
    if (argument.value->tag == layout.tensor_tag)
      add_tensor(thread, argument);
}

static bool is_training(const struct operator_info *info, struct values arguments) {
  for (uint32_t i = 0; i < info->argument_count; i++)
    if (info->uses[i] & ARGUMENT_IS_TRAINING)
      return arguments.begin[i].boolean;
  return true;
}

void operands_read_arguments(struct torch_thread *thread, struct values arguments,
                             bool outlive_op) {
  struct call *call = &thread->call;
  const struct operator_info *info = call->info;
  call->inputs.count = call->outputs.count = call->written.count = 0;
  call->is_on_sparse = false;
  call_keep_arguments(&call->arguments, arguments, outlive_op);

  for (uint32_t i = 0; i < info->argument_count; i++) {
    struct argument argument = {.use = info->uses[i], .is_first = !i, .outlives_op = outlive_op};
    if (argument.use & ARGUMENT_STATISTIC && is_training(info, arguments))
      argument.use |= ARGUMENT_WRITTEN;
    if (argument.use & ARGUMENT_ACCUMULATES && arguments.begin[i].boolean)
      call->op.type.traits &= ~AGENT_OP_SELECTS;
    if (argument.use & ARGUMENT_GROUP)
      call->op.collective.group = groups_name_of(&arguments.begin[i]);
    struct values items = items_of(&arguments.begin[i]);
    bool paired = info->pairs_lists && arguments.begin[i].tag == layout.list_tag;
    if (is_numbers(items) && !(argument.use & ARGUMENT_NUMBER))
      continue;
    for (argument.value = items.begin; argument.value < items.end; argument.value++) {
      argument.group += paired;
      if (argument.value->tag == layout.tensor_tag)
        add_tensor(thread, argument);
      else if (argument.value->tag == layout.list_tag)
        add_tensors(thread, argument, argument.value->list->items);
      else if (argument.value->tag == layout.real_tag)
        add_scalar(call, argument.value->real);
      else if (argument.value->tag == layout.integer_tag)
        add_scalar(call, (double)argument.value->integer);
    }
  }
  if (info->role == ROLE_MAY_SEED)
    add_scalar(call, 1);
  if (info->is_built_in && !call->written.count && info->role != ROLE_REPLACES_DATA)
    call->op.type.traits |= AGENT_OP_FUNCTIONAL;
  call->op.inputs = call->inputs.items;
  call->op.input_count = (uint32_t)call->inputs.count;
  call->op.scalars = call->scalars;
}

void operands_release(struct call *call) {
  while (call->held.count)
    torch.delete_handle(call->held.items[--call->held.count]);
}
