#include "hooks/torch/guard/passes.h"

#include "hooks/kit/deferred.h"
#include "hooks/kit/exclusion.h"
#include "hooks/torch/engine.h"
#include "hooks/torch/guard/region.h"
#include "hooks/torch/tensors.h"

/* The pass that has hidden calls. Passes seldom overlap, and one that does is not hidden. */
static struct {
  int id;
  bool keeps_graph;
  py_object *calls, *hooks; /* lists; NULL between passes */
} pass;

/* Each hook has a tuple: the call's capsule, a tensor's index, and its place among the node's
 * outputs. */
static py_object *add_hook(struct py_method *method, py_object *capsule, ssize_t index,
                           py_object *tensor, py_object *node) {
  py_object *closure = py_build("(OnO)", capsule, index, py_get(tensor, "output_nr"));
  py_object *hook = closure ? py_temporary(py_function(method, closure)) : NULL;
  return py_call(node, "register_prehook", "(O)", hook);
}

static py_object *gradient_for(py_object *closure, py_object *arguments) {
  return py_item(py_item(arguments, 0), py_integer(py_item(closure, 2)));
}

/* A hook must leave the pass as it is, whatever happens in it. */
static py_object *end_hook(size_t mark) {
  py_forgive();
  py_unwind(mark);
  return py.PyErr_Occurred() ? NULL : py_keep(py.none);
}

static void add_seeds(struct guard_region *region, const struct model_call *call) {
  py_object *index, *seed;
  for (ssize_t i = 0; call->seeds && py.PyDict_Next(call->seeds, &i, &index, &seed);)
    guard_region_add_input(region, tensor_of_object(seed), 0);
}

/* ---- Where gradients leave ---- */

static py_object *check_argument(py_object *closure, py_object *arguments) {
  size_t mark = py_mark();
  const struct model_call *call = call_in(py_item(closure, 0));
  size_t index = py_integer(py_item(closure, 1));
  struct guard_region region;
  if (index >= call->tensor_count || !call->seeds)
    return end_hook(mark);
  guard_region_prepare(&region, call, PHASE_BACKWARD, py_build("(O)", py_item(closure, 0)));
  add_seeds(&region, call);
  guard_region_begin(&region);
  guard_region_add_output(&region, tensor_of_object(gradient_for(closure, arguments)), 0,
                          (struct output_source){call->tensors[index].value, 0});
  guard_region_end(&region);
  return end_hook(mark);
}

static void add_gradient(py_object *leaf, void *region) {
  const struct tensor *tensor = tensor_of_object(leaf);
  if (tensor && tensor_is_trained_leaf(tensor))
    guard_region_add_output(region, tensor_gradient_of(leaf), 0, (struct output_source){leaf, 0});
}

/* A model that was called many times, as a recurrent cell is, has its gradients checked once. */
static void check_weights(py_object *calls) {
  struct guard_region region;
  py_object *models_seen = py_build("{}");
  guard_region_prepare(&region, call_in(py_item(calls, 0)), PHASE_BACKWARD, calls);
  region.op.graph = 0;
  PY_EACH (capsule, calls)
    add_seeds(&region, call_in(capsule));
  guard_region_begin(&region);
  PY_EACH (capsule, calls) {
    const struct model_call *call = call_in(capsule);
    ssize_t seen_count = py_length(models_seen);
    py_object *number = py_build("I", call->model->number);
    if (number && py.PyObject_SetItem(models_seen, number, py.none) == 0 &&
        py_length(models_seen) > seen_count)
      model_each_member(call->module, "_parameters", add_gradient, &region);
    for (size_t i = 0; i < call->tensor_count; i++)
      add_gradient(call->tensors[i].value, &region);
  }
  guard_region_end(&region);
}

static void close_pass(void) {
  py_object *calls = py_temporary(pass.calls), *hooks = py_temporary(pass.hooks);
  bool keeps_graph = pass.keeps_graph;
  pass.calls = pass.hooks = NULL;
  PY_EACH (hook, hooks)
    py_call(hook, "remove", "()");
  PY_EACH (capsule, calls) {
    struct model_call *call = call_in(capsule);
    py_temporary(call->seeds);
    call->seeds = NULL;
    agent_replay_release(call->reserved_bytes);
    call->reserved_bytes = 0;
    if (!keeps_graph)
      model_call_clear(call);
  }
}

static void end_pass(void) {
  int gil = py.PyGILState_Ensure();
  struct py_exclusion exclusion;
  py_exclude_others(&exclusion);
  size_t mark = py_mark();
  py_object *calls = py_tuple(pass.calls);
  if (py_length(calls))
    check_weights(calls);
  close_pass();
  py_forgive();
  py_unwind(mark);
  python_postpone_exception();
  py_admit_others(&exclusion);
  py.PyGILState_Release(gil);
}

/* ---- Where they come in ---- */

/* Returns false if another pass is under way. One that has failed never ended, and is dropped. */
static bool join_pass(void) {
  int id = engine_pass_id();
  if (pass.calls && pass.id == id)
    return true;
  if (pass.calls) {
    model_refuse_all("a backward pass has failed, or two have run at once");
    return false;
  }
  engine_call_at_end_of_pass(end_pass);
  pass.id = id;
  pass.keeps_graph = engine_pass_keeps_graph();
  pass.calls = py_keep(py_build("[]"));
  pass.hooks = py_keep(py_build("[]"));
  return pass.calls && pass.hooks;
}

/* These hooks hold the call, which holds their nodes, so they last only for the pass. */
static void open_call(py_object *capsule) {
  static struct py_method method = {"check_argument", check_argument, PY_METHOD_VARARGS, NULL};
  struct model_call *call = call_in(capsule);
  call->seeds = py_keep(py_build("{}"));
  py.PyList_Append(pass.calls, capsule);
  for (size_t i = 0; i < call->tensor_count; i++) {
    py_object *value = call->tensors[i].value;
    const struct tensor *tensor = tensor_of_object(value);
    py_object *hook = torch.requires_grad(tensor) && !tensor_is_trained_leaf(tensor)
                          ? add_hook(&method, capsule, (ssize_t)i, value, py_get(value, "grad_fn"))
                          : NULL;
    if (hook)
      py.PyList_Append(pass.hooks, hook);
  }
}

static void keep_seed(struct model_call *call, py_object *index, py_object *seed) {
  const void *storage = tensor_of_object(seed) ? tensor_storage(tensor_of_object(seed)) : NULL;
  uint64_t bytes = storage ? FIELD(uint64_t, storage, layout.storage_bytes) : 0;
  if (!storage || !call->seeds)
    return;
  if (agent_replay_reserve(bytes)) {
    call->reserved_bytes += bytes;
    py.PyObject_SetItem(call->seeds, index, seed);
    return;
  }
  call->is_out_of_room = true;
  model_refuse(call->model, "gets gradients that do not fit in TFC_REPLAY_SIZE");
}

static py_object *take_seed(py_object *closure, py_object *arguments) {
  size_t mark = py_mark();
  struct torch_thread *thread = this_thread();
  struct model_call *call = call_in(py_item(closure, 0));
  if (!thread || thread->is_replaying || !engine_is_understood())
    return end_hook(mark);
  if (!engine_pass_is_plain())
    model_refuse_all("the program takes gradients with create_graph, inputs= or autograd.grad");
  else if (call->is_hidden && call->module && join_pass()) {
    if (!call->seeds)
      open_call(py_item(closure, 0));
    keep_seed(call, py_item(closure, 1), gradient_for(closure, arguments));
    engine_hide(thread, call->maker, call->first_node, call->end_node);
  }
  return end_hook(mark);
}

void passes_watch(py_object *capsule, py_object *results) {
  static struct py_method method = {"take_seed", take_seed, PY_METHOD_VARARGS, NULL};
  struct model_call *call = call_in(capsule);
  PY_EACH (result, results) {
    uint64_t number = engine_number_of_maker(tensor_of_object(result));
    if (number >= call->first_node && number < call->end_node)
      add_hook(&method, capsule, result_index, result, py_get(result, "grad_fn"));
  }
  if (!call->is_hidden)
    model_call_clear(call);
}
