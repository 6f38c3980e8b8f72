#include "hooks/torch/compile/backward.h"

#include "agent/api/process.h"
#include "hooks/kit/exclusion.h"
#include "hooks/torch/compile/inputs.h"
#include "hooks/torch/compile/region.h"
#include "hooks/torch/tensors.h"

#include <string.h>

#define NODE_CLASS "CompiledFunctionBackward"
#define RUN_ATTRIBUTE "_tfc_run"

/* ---- The pass ---- */

static py_object *run_backward(struct torch_thread *thread, struct graph_op *region,
                               py_object *apply, py_object *arguments) {
  const struct graph_run *run = region->run;
  if (!region_prepare(thread, region, py_length(region->seeds) + run->graph->input_count))
    return py.PyObject_Call(apply, arguments, NULL);
  PY_EACH (seed, region->seeds)
    region_add_input(thread, region, seed);
  for (ssize_t i = 0; i < run->graph->input_count; i++)
    if (!run->inputs[i].is_parameter)
      region_add_input(thread, region, run->inputs[i].value);
  region_begin(region);
  thread->is_hidden = true;
  py_object *result = py.PyObject_Call(apply, arguments, NULL);
  py_object *gradients =
      result && tensor_of_object(result) ? py_build("(O)", result) : py_tuple(result);
  if (gradients && region_make_room(region, py_length(gradients)))
    PY_EACH (gradient, gradients)
      region_add_output(region, gradient, gradient_index);
  thread->is_hidden = false;
  region_end(region);
  return result;
}

/* Stands in for the node's apply(*seeds) or apply_boxed([seeds]). */
static py_object *apply_node(py_object *apply, py_object *arguments) {
  struct torch_thread *thread = this_thread();
  py_object *node = py_item(arguments, 0), *capsule = py_own_attribute(node, RUN_ATTRIBUTE);
  if (!capsule || capsule == py.none || !thread_sees_ops(thread) || !agent_is_recording())
    return py.PyObject_Call(apply, arguments, NULL);
  size_t mark = py_mark();
  py_temporary(py_keep(capsule));
  py_object *box = py_item(arguments, 1);
  struct graph_op region = {.run = held_by(capsule),
                            .node = node,
                            .seeds = py_is(box, PY_LIST) ? py_tuple(box) : py_tail(arguments, 1)};
  py_object *result = region.seeds ? run_backward(thread, &region, apply, arguments) : NULL;
  if (result && !py_is_true(py_call(py_import("torch._C"),
                                    "_autograd._get_current_graph_task_keep_graph", "()")))
    py_set(node, RUN_ATTRIBUTE, py.none);
  if (result)
    py.PyErr_Clear();
  py_unwind(mark);
  return result;
}

/* ---- Finding the node ---- */

/* Each graph has a class of its own. A hook on the node would be traced by compiled autograd. */
static void wrap_class(py_object *class) {
  static struct py_method method = {"apply", apply_node, PY_METHOD_VARARGS, NULL};
  static const char *const names[] = {"apply", "apply_boxed"};
  if (py_is_true(py_call(class, "__dict__.__contains__", "(s)", names[0])))
    return;
  for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
    py_object *original = py_temporary(py_attribute(class, names[i]));
    py_object *function = original ? py_temporary(py_function(&method, original)) : NULL;
    if (function)
      py_set(class, names[i], py_temporary(py.PyInstanceMethod_New(function)));
  }
}

struct search {
  struct graph_run *run;
  uint64_t first_node;
  py_object *node, *seeds_found;
  bool has_stray; /* a value with a new node that does not lead to the graph's */
};

static bool is_new(const struct search *search, py_object *node) {
  return node && node != py.none &&
         (uint64_t)py_integer(py_call(node, "_sequence_nr", "()")) >= search->first_node;
}

static bool add_seed(struct search *search, py_object *node, py_object *number, ssize_t source,
                     bool is_base) {
  if (!node || strcmp(py_class_name(node), NODE_CLASS) != 0 || !is_new(search, node))
    return false;
  search->node = node;
  py_call(search->seeds_found, "setdefault", "(O(Oni))", number, number, source, is_base);
  return true;
}

/* Results that share memory come out as views of one base, and a written input as a copy. */
static void find_seed(struct search *search, py_object *value, ssize_t source) {
  const struct tensor *tensor = tensor_of_object(value);
  py_object *node = tensor && torch.requires_grad(tensor) ? py_get(value, "grad_fn") : NULL;
  if (!node || node == py.none ||
      add_seed(search, node, py_get(value, "output_nr"), source, false) || !is_new(search, node))
    return;
  py_object *base = py_get(value, "_base");
  if (base && base != py.none) {
    py_object *maker = py_get(base, "grad_fn");
    if (add_seed(search, maker, py_get(base, "output_nr"), source, true) || !is_new(search, maker))
      return;
  }
  if (!strcmp(py_class_name(node), "CopyBackwards"))
    PY_EACH (edge, py_get(node, "next_functions"))
      if (add_seed(search, py_item(edge, 0), py_item(edge, 1), source, false))
        return;
  search->has_stray = true;
}

bool backward_watch(py_object *run_capsule, py_object *results, uint64_t first_node) {
  struct graph_run *run = held_by(run_capsule);
  struct search search = {run, first_node, .seeds_found = py_build("{}")};
  PY_EACH (result, results)
    find_seed(&search, result, result_index);
  for (ssize_t i = 0; i < run->graph->input_count; i++)
    if (run->inputs[i].is_written)
      find_seed(&search, run->inputs[i].value, SOURCE_OF_INPUT(i));
  if (!search.node)
    return !py_forgive() && !search.has_stray;
  if (search.has_stray)
    run->doubt = "the gradient of one of its results could not be found";
  run->seeded = py_keep(py_tuple(py_call(search.seeds_found, "values", "()")));
  inputs_keep_for_backward(run);
  wrap_class(py_type(search.node));
  py_set(search.node, RUN_ATTRIBUTE, run_capsule);
  return !py_forgive();
}
