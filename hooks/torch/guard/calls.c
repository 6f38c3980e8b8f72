/* Intercepts the calls of modules, and runs a top-level one as a region or as a study. */
#include "common/settings/options.h"
#include "hooks/kit/deferred.h"
#include "hooks/kit/patches.h"
#include "hooks/torch/engine.h"
#include "hooks/torch/guard/guard.h"
#include "hooks/torch/guard/passes.h"
#include "hooks/torch/guard/region.h"
#include "hooks/torch/guard/state.h"
#include "hooks/torch/guard/study.h"
#include "hooks/torch/host.h"
#include "hooks/torch/nodes.h"
#include "hooks/torch/tensors.h"

#include <string.h>

struct buffer_walk {
  struct guard_region *region;
  ssize_t count;
};

static void add_old_buffer(py_object *buffer, void *region) {
  guard_region_add_input(region, tensor_of_object(buffer), AGENT_VIEW_MUTABLE);
}

static void add_new_buffer(py_object *buffer, void *context) {
  struct buffer_walk *walk = context;
  guard_region_add_output(walk->region, tensor_of_object(buffer), AGENT_VIEW_UPDATED,
                          (struct output_source){buffer, walk->count++});
}

static py_object *run_as_region(struct torch_thread *thread, py_object *capsule,
                                py_object *all_arguments, py_object *keywords) {
  struct model_call *call = call_in(capsule);
  bool has_state = call->model->updates_statistics || call->model->writes_buffers;
  struct guard_region region;
  thread->is_hidden = true;
  state_keep(thread, call);
  guard_region_prepare(&region, call, PHASE_FORWARD, py_build("(O)", capsule));
  if (py_forgive())
    model_refuse(call->model, "has state that tfc cannot read");
  for (size_t i = 0; i < call->tensor_count; i++)
    guard_region_add_input(&region, tensor_of_object(call->tensors[i].value), 0);
  if (has_state)
    model_each_member(call->module, "_buffers", add_old_buffer, &region);
  guard_region_begin(&region);
  call->is_hidden = true;
  call->first_node = torch.next_sequence_number();
  py_object *result = patch_call(&module_call_patch, all_arguments, keywords),
            *results = model_results(result);
  call->end_node = torch.next_sequence_number();
  nodes_place(thread, call->end_node, call->place);
  PY_EACH (tensor, results)
    guard_region_add_output(&region, tensor_of_object(tensor), 0,
                            (struct output_source){NULL, tensor_index});
  if (result && has_state)
    model_each_member(call->module, "_buffers", add_new_buffer, &(struct buffer_walk){&region, 0});
  region.op.type.traits |= call->end_node > call->first_node ? AGENT_OP_SAVES : 0;
  guard_region_end(&region);
  if (result) {
    passes_watch(capsule, results);
    if (py_forgive())
      model_refuse(call->model, "returns tensors whose gradients tfc cannot follow");
  }
  thread->is_hidden = false;
  return result;
}

static void note_device(py_object *tensor, void *context) {
  struct model_call *call = context;
  struct agent_view view;
  if (call->gpu < 0 && tensor_view(tensor_of_object(tensor), &view) && view.device == DEVICE_CUDA)
    call->gpu = (int32_t)view.device_index;
}

static py_object *run_at_top(struct torch_thread *thread, struct model *model,
                             py_object *all_arguments, py_object *keywords) {
  char reason[200];
  struct text why = TEXT_OVER(reason);
  py_object *capsule =
      model_call_new(model, py_item(all_arguments, 0), py_tail(all_arguments, 1), keywords, &why);
  if (!capsule) {
    py_forgive();
    model_refuse(model, why.length ? reason : NULL);
    return patch_call(&module_call_patch, all_arguments, keywords);
  }
  struct model_call *call = call_in(capsule);
  bool is_region = model->is_studied[torch.grad_mode_enabled()] && agent_step_is_guarded() &&
                   engine_is_understood();
  call->place = place_in_python(thread);
  call->maker = thread->id;
  call->gpu = model->gpu;
  if (!is_region) {
    call->gpu = -1;
    for (size_t i = 0; i < call->tensor_count; i++)
      note_device(call->tensors[i].value, call);
    model_each_member(call->module, "_parameters", note_device, call);
    model->gpu = call->gpu;
  }
  thread->is_in_guarded_call = true;
  py_object *result =
      (is_region ? run_as_region : study_call)(thread, capsule, all_arguments, keywords);
  thread->is_in_guarded_call = false;
  if (result && py.PyErr_Occurred()) /* a Ctrl-C */
    py_temporary(result);
  return py.PyErr_Occurred() ? NULL : result;
}

/* Stands in for Module._call_impl. A call in a backward pass is a checkpoint's. */
static py_object *call_module(py_object *unused, py_object *arguments, py_object *keywords) {
  (void)unused;
  struct torch_thread *thread = current_thread;
  bool is_at_top = thread_sees_ops(thread) && !thread->is_in_guarded_call &&
                   !thread->is_replaying && !models_are_refused &&
                   !context_of(thread)->in_backward && py_item(arguments, 0) && agent_may_guard();
  struct model *model = is_at_top ? model_of(py_item(arguments, 0)) : NULL;
  if (!model || model->is_refused)
    return patch_call(&module_call_patch, arguments, keywords);
  size_t mark = py_mark();
  py_object *result = run_at_top(thread, model, arguments, keywords);
  py_unwind(mark);
  return result;
}

/* ---- Starting and stopping ---- */

static void start(void) {
  module_call_patch.wrapper = call_module;
  if (!models_are_refused && !patch_apply(&module_call_patch))
    model_refuse_all("this release of PyTorch calls modules in another way");
}

void guard_start_soon(void) {
  if (options_get()->scan == SCAN_GUARD && !module_call_patch.is_in_place && !models_are_refused)
    python_defer(start);
}

static patch_wrapper make_compiler;
static struct patch compiler_patch = {"torch._dynamo.eval_frame", "OptimizeContext", "__init__",
                                      .wrapper = make_compiler};

/* Dynamo cannot trace through the wrapper. */
static py_object *make_compiler(py_object *unused, py_object *arguments, py_object *keywords) {
  (void)unused;
  model_refuse_all("the program uses torch.compile, whose graphs are regions already");
  patch_remove(&module_call_patch);
  return patch_call(&compiler_patch, arguments, keywords);
}

/* Dynamo notes the original as it is imported. The wrapper goes back at the next step. */
bool guard_watch_compiler(const char *module) {
  if (options_get()->scan != SCAN_GUARD)
    return true;
  if (!strcmp(module, "torch._dynamo"))
    patch_remove(&module_call_patch);
  return patch_apply(&compiler_patch);
}
