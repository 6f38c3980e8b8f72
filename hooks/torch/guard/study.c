#include "hooks/torch/guard/study.h"

#include "hooks/kit/patches.h"
#include "hooks/torch/compile/nodes.h"
#include "hooks/torch/guard/guard.h"
#include "hooks/torch/guard/passes.h"
#include "hooks/torch/guard/state.h"
#include "hooks/torch/known_code.h"
#include "hooks/torch/tensors.h"

#include <stdlib.h>
#include <string.h>

/* A region costs about as much as watching this many ops, with their backward pass. */
#define FEWEST_OPS 3
#define MOST_BUFFER_BYTES (1 << 20) /* to copy at every call */
#define STUDIES (1 << 16)

/* A storage from outside the call that it writes, or that needs a gradient. */
struct foreign {
  uint64_t storage;
  bool is_written, is_statistic, is_float, is_explained;
};

struct study {
  struct model *model;
  uint16_t number;
  uint64_t op_count, buffer_bytes;
  GROWING_ARRAY(struct foreign) foreign;
  uint32_t devices; /* a bit for each GPU */
};

atomic_bool guard_is_studying;
static struct model *_Atomic studied[STUDIES]; /* by number */

/* ---- Ops, with no GIL ---- */

static void set_study(const struct agent_view *view, uint16_t number) {
  struct known_storage known = torch_storage_find(view_storage(view));
  known.study = number;
  torch_storage_update(view_storage(view), known);
}

static void add_foreign(struct study *study, const struct agent_view *view, bool is_written) {
  struct foreign *foreign = APPEND(study->foreign);
  if (foreign)
    *foreign = (struct foreign){view->storage.id, is_written, view->role == AGENT_ROLE_BUFFER,
                                view_is_float(view), false};
}

/* What such an op does with a bad value is itself a finding, or stops the program. */
static bool acts_on_values(const struct call *call) {
  const struct agent_op *op = &call->op;
  bool reads_floats = op->input_count && view_is_float(op->inputs);
  return reads_floats && (op->type.traits & (AGENT_OP_VALIDATES | AGENT_OP_TESTS) ||
                          (op->type.traits & AGENT_OP_DECIDES && !torch.grad_mode_enabled() &&
                           !torch.requires_grad(op->inputs->handle)) ||
                          (call->info->role == ROLE_COMPARES && known_code_is_validating()));
}

static void note_inputs(struct study *study, const struct agent_op *op) {
  for (const struct agent_view *input = op->inputs; input < op->inputs + op->input_count; input++) {
    if (input->dtype == DTYPE_OTHER)
      continue;
    uint16_t number = torch_storage_find(view_storage(input)).study;
    if (study && number == study->number)
      continue;
    if (number && view_is_float(input) && !(study && studied[number] == study->model))
      model_refuse(studied[number], "hands out a tensor in some other way than by returning it");
    if (study && torch.requires_grad(input->handle) && torch.grad_mode_enabled())
      add_foreign(study, input, false);
  }
}

void guard_note_op(struct torch_thread *thread) {
  const struct agent_op *op = &thread->call.op;
  struct study *study = thread->study;
  bool is_in_backward = context_of(thread)->in_backward;
  if (op->collective.kind && (study || is_in_backward))
    model_refuse_all("a collective runs in the forward or the backward pass");
  if (is_in_backward || thread->is_replaying)
    return;
  note_inputs(study, op);
  if (!study)
    return;
  study->op_count++;
  study->model->traits |=
      op->type.traits & AGENT_OP_IS_LOSS || op->type.family == AGENT_FAMILY_CROSS_ENTROPY
          ? AGENT_OP_IS_LOSS
          : 0;
  if (acts_on_values(&thread->call))
    model_refuse(study->model, "tests its values, decides by them or may refuse them");
  for (const struct agent_view *output = op->outputs; output < op->outputs + op->output_count;
       output++) {
    study->devices |= output->device == DEVICE_CUDA ? 1U << output->device_index % 32 : 0;
    if (output->flags & AGENT_VIEW_FRESH)
      set_study(output, study->number);
    else if (!(output->flags & AGENT_VIEW_ALIAS) &&
             torch_storage_find(view_storage(output)).study != study->number)
      add_foreign(study, output, true);
  }
}

/* The reentrant kind runs a backward pass of its own, which adds to the weights' gradients. */
void guard_note_function(struct torch_thread *thread, const char *name) {
  if (strstr(name, "Checkpoint"))
    model_refuse(thread->study->model, "uses reentrant checkpointing");
}

/* ---- After the call ---- */

static void explain(struct study *study, py_object *tensor, bool is_buffer) {
  const void *storage = tensor_of_object(tensor) ? tensor_storage(tensor_of_object(tensor)) : NULL;
  for (struct foreign *use = study->foreign.items;
       use < study->foreign.items + study->foreign.count; use++) {
    if (use->storage != (uintptr_t)storage || use->is_written != is_buffer)
      continue;
    use->is_explained = true;
    study->model->updates_statistics |= use->is_statistic;
    study->model->writes_buffers |= is_buffer && use->is_float && !use->is_statistic;
  }
  study->buffer_bytes += is_buffer && storage ? FIELD(uint64_t, storage, layout.storage_bytes) : 0;
}

static void explain_weight(py_object *weight, void *study) {
  explain(study, weight, false);
}

static void explain_buffer(py_object *buffer, void *study) {
  explain(study, buffer, true);
}

static void judge_tensors(struct study *study, const struct model_call *call) {
  model_each_member(call->module, "_parameters", explain_weight, study);
  model_each_member(call->module, "_buffers", explain_buffer, study);
  for (size_t i = 0; i < call->tensor_count; i++)
    explain_weight(call->tensors[i].value, study);
  for (const struct foreign *use = study->foreign.items;
       use < study->foreign.items + study->foreign.count; use++)
    if (!use->is_explained)
      model_refuse(study->model,
                   use->is_written ? "writes to an argument, a weight or a cache"
                                   : "trains a tensor that is neither its weight nor its argument");
  if (study->model->writes_buffers && study->buffer_bytes > MOST_BUFFER_BYTES)
    model_refuse(study->model, "writes buffers that are too large to copy at every call");
  if (study->devices & (study->devices - 1))
    model_refuse(study->model, "runs on several GPUs");
}

/* Changes when a list or a dict among the attributes grows, which a copy of them could not undo. */
static uint64_t count_items(struct model *model, py_object *attributes) {
  uint64_t count = 0;
  py_object *key, *value;
  PY_EACH (pair, attributes)
    for (ssize_t i = 0; py.PyDict_Next(py_item(pair, 1), &i, &key, &value);) {
      count += py_is(value, PY_LIST) || py_is(value, PY_DICT) ||
                       !strcmp(py_class_name(value), "collections.deque")
                   ? py_length(value)
                   : 0;
      if (strstr(py_class_name(value), "Generator") || strstr(py_class_name(value), "Random"))
        model_refuse(model, "has a random number generator of its own");
    }
  return count;
}

static void judge_attributes(struct model *model, py_object *attributes) {
  py_object *key, *value;
  PY_EACH (pair, attributes) {
    py_object *now = py_item(pair, 0), *before = py_item(pair, 1);
    bool has_changed = py_length(now) != py_length(before);
    for (ssize_t i = 0; !has_changed && py.PyDict_Next(now, &i, &key, &value);)
      has_changed = !py_string(key) || py.PyDict_GetItemString(before, py_string(key)) != value;
    if (has_changed && pair_index % 2)
      model_refuse(model, "replaces a buffer");
    model->sets_attributes |= has_changed;
  }
}

static void judge_results(py_object *capsule, py_object *result) {
  struct agent_view view;
  py_object *results = model_results(result);
  PY_EACH (tensor, results)
    if (tensor_view(tensor_of_object(tensor), &view))
      set_study(&view, 0);
  passes_watch(capsule, results);
}

py_object *study_call(struct torch_thread *thread, py_object *capsule, py_object *all_arguments,
                      py_object *keywords) {
  static uint16_t last_number;
  struct model_call *call = call_in(capsule);
  struct model *model = call->model;
  struct study study = {model, .number = last_number = last_number % (STUDIES - 1) + 1};
  bool has_gradients = torch.grad_mode_enabled();
  studied[study.number] = model;
  guard_is_studying = thread->is_hidden = true;
  py_object *generators = state_of_generators(ALL_GENERATORS, call->gpu),
            *attributes = state_of_attributes(call->module);
  uint64_t item_count = count_items(model, attributes);
  bool has_failed = py_forgive();
  thread->is_hidden = false;
  thread->study = &study;
  call->first_node = torch.next_sequence_number();
  py_object *result = patch_call(&module_call_patch, all_arguments, keywords);
  call->end_node = torch.next_sequence_number();
  thread->study = NULL;
  if (result) {
    thread->is_hidden = true;
    model->generators |= state_moved_generators(generators, call->gpu);
    judge_tensors(&study, call);
    judge_attributes(model, attributes);
    if (count_items(model, attributes) != item_count)
      model_refuse(model, "adds to a list or a dict of its own");
    if (study.op_count < FEWEST_OPS)
      model_refuse(model, NULL);
    judge_results(capsule, result);
    if (py_forgive() || has_failed)
      model_refuse(model, "has state that tfc cannot read");
    thread->is_hidden = false;
    model->is_studied[has_gradients] = true;
  }
  free(study.foreign.items);
  return result;
}
