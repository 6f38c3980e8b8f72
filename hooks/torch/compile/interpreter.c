#include "hooks/torch/compile/interpreter.h"

#include "hooks/kit/patches.h"
#include "hooks/torch/compile/generators.h"

#include "hooks/torch/compile/nodes.h"
#include "hooks/torch/compile/places.h"
#include "hooks/torch/compile/unseen.h"
#include "hooks/torch/tensors.h"

#include <string.h>

static AGENT_THREAD_LOCAL struct interpretation *current;

static py_object *interpreter_of(py_object *module) {
  return py_call(py_import("torch.fx"), "Interpreter", "(O)", module);
}

static py_object *apply_visibly(py_object *function, py_object *arguments, py_object *keywords) {
  current->thread->is_hidden = false;
  py_object *result = py_apply(function, arguments, keywords);
  current->thread->is_hidden = true;
  return result;
}

/* Run as they are, these would trace their graphs again, or run them with no lines. Returns false
 * for any other node. */
static bool run_higher_order_op(py_object *interpreter, py_object *node, py_object **result) {
  const char *name = fx_name(node);
  if (!fx_is(node, "call_function") ||
      !is_among(name, "tag_activation_checkpoint invoke_subgraph cond") ||
      strcmp(py_text(py_get(node, "target.__module__")), "torch.ops.higher_order") != 0)
    return false;
  py_object *given = py_item(py_call(interpreter, "fetch_args_kwargs_from_env", "(O)", node), 0);
  if (!strcmp(name, "cond")) {
    py_object *branch = py_item(given, py_is_true(py_item(given, 0)) ? 1 : 2);
    *result =
        apply_visibly(py_get(interpreter_of(branch), "run"), py_tuple(py_item(given, 3)), NULL);
    return true;
  }
  py_object *run = py_get(interpreter_of(py_item(given, 0)), "run");
  if (!strcmp(name, "invoke_subgraph"))
    *result = apply_visibly(run, py_tail(given, 2), NULL);
  else
    *result = apply_visibly(py_get(py_import("torch.utils.checkpoint"), "checkpoint"),
                            py_call(py_build("(O)", run), "__add__", "(O)", py_tail(given, 1)),
                            py_build("{si}", "use_reentrant", 0));
  return true;
}

/* Inductor draws one seed for each random op, in order, and its kernels make the numbers from it.
 */
static py_object *run_compiled_alone(py_object *interpreter, py_object *node) {
  py_object *fx = py_import("torch.fx"), *graph = py_call(fx, "Graph", "()");
  py_object *operands = py_build("{}"), *tensors = py_build("[]");
  PY_EACH (input, py_get(node, "all_input_nodes")) {
    py_object *value = py_call(interpreter, "env.get", "(O)", input);
    if (tensor_of_object(value)) {
      py_call(tensors, "append", "(O)", value);
      value = py_call(graph, "placeholder", "(O)", py_get(input, "name"));
    }
    py_call(operands, "setdefault", "(OO)", input, value);
  }
  py_object *copy = py_call(graph, "node_copy", "(OO)", node, py_get(operands, "get"));
  py_set(copy, "meta", py_build("{}"));
  py_call(graph, "output", "((O))", copy);
  py_object *module = py_call(fx, "GraphModule", "({}O)", graph);
  py_object *generators = current->run->generators, *states = generators_states(generators);
  py_object *compiled = py_call(py_import("torch._inductor"), "compile", "(OO)", module, tensors);
  generators_restore(generators, states);
  py_object *arguments = py_tuple(tensors);
  if (!compiled || !arguments)
    return NULL;
  current->thread->is_hidden = false;
  py_object *results =
      unseen_run(current->thread, current->thread->replay_place, 0, compiled, arguments);
  current->thread->is_hidden = true;
  return py_item(py_tuple(py_temporary(results)), 0);
}

/* Older releases call the graph of a custom function as a module, and not through an interpreter.
 */
static py_object *interpreted_copy(py_object *module) {
  py_object *copy = py_call(py_import("copy"), "copy", "(O)", module);
  py_set(copy, "forward", py_get(interpreter_of(module), "run"));
  return copy;
}

static py_object *run_node(py_object *interpreter, py_object *node) {
  py_object *result, *generators = current->run->generators;
  if (run_higher_order_op(interpreter, node, &result))
    return result;
  if (current->compiles_those &&
      py_is_true(py_call(current->drawing_nodes, "__contains__", "(O)", node)))
    return run_compiled_alone(interpreter, node);
  py_object *states = generators && !current->compiles_those ? generators_states(generators) : NULL;
  result = apply_visibly(py_get(interpreter, "run_node"), py_build("(O)", node), NULL);
  if (states && py_length(generators_moved_since(generators, states)))
    py_call(current->drawing_nodes, "add", "(O)", node);
  return fx_is(node, "get_attr") && starts_with(fx_name(node), "fwd_body")
             ? interpreted_copy(result)
             : result;
}

/* Such as the nodes that enter and leave sdpa_kernel(), whose setting is global. */
static bool may_restore_setting(py_object *values, py_object *node) {
  if (!fx_is(node, "call_function") || fx_name(node)[0] != '_')
    return false;
  PY_EACH (input, py_get(node, "all_input_nodes")) {
    py_object *value = py_temporary(py.PyObject_GetItem(values, input));
    if (!value || tensor_of_object(value))
      return false;
  }
  return true;
}

/* Keeps the exception that has stopped the graph. */
static void restore_settings(py_object *interpreter, py_object *values, py_object *nodes,
                             ssize_t first) {
  py_object *type, *value, *traceback;
  py.PyErr_Fetch(&type, &value, &traceback);
  for (ssize_t i = first; i < py_length(nodes); i++, py.PyErr_Clear())
    if (may_restore_setting(values, py_item(nodes, i)))
      py_call(values, "setdefault", "(OO)", py_item(nodes, i),
              py_call(interpreter, "run_node", "(O)", py_item(nodes, i)));
  py.PyErr_Restore(type, value, traceback);
}

/* Does what fx.Interpreter.run does, less its progress bar and its logging. */
static py_object *interpret(py_object *interpreter, py_object *inputs) {
  struct torch_thread *thread = current->thread;
  struct place outer_place = thread->replay_place;
  py_object *values = py_build("{}"), *nodes = py_tuple(py_get(interpreter, "graph.nodes"));
  py_set(interpreter, "env", values);
  py_set(interpreter, "args_iter", py_call(inputs, "__iter__", "()"));
  ssize_t count = py_length(nodes), done = 0;
  for (; done < count && !py.PyErr_Occurred(); done++) {
    size_t mark = py_mark();
    py_object *node = py_item(nodes, done);
    thread->replay_place = places_of_node(current->run, node);
    if ((current->is_out_of_room |= !agent_replay_reserve(0)))
      py.PyErr_SetString(*py.exception, "no room");
    py_call(values, "setdefault", "(OO)", node, run_node(interpreter, node));
    PY_EACH (used, py_call(interpreter, "user_to_last_uses.get", "(O)", node))
      py_call(values, "pop", "(O)", used);
    py_unwind(mark);
  }
  thread->replay_place = outer_place;
  if (py.PyErr_Occurred() && values)
    restore_settings(interpreter, values, nodes, done);
  return py_call(values, "pop", "(O)", py_item(nodes, count - 1));
}

static patch_wrapper run_inner_graph;
static struct patch patch = {"torch.fx.interpreter", "Interpreter", "run",
                             .wrapper = run_inner_graph};

/* The compiler has interpreters of its own. */
static py_object *run_inner_graph(py_object *unused, py_object *arguments, py_object *keywords) {
  (void)unused;
  py_object *interpreter = py_item(arguments, 0);
  if (!current || current->thread->is_hidden || py_length(keywords) ||
      strcmp(py_class_name(interpreter), "Interpreter") != 0)
    return patch_call(&patch, arguments, keywords);
  size_t mark = py_mark();
  current->thread->is_hidden = true;
  py_object *result = py_keep(interpret(interpreter, py_tail(arguments, 1)));
  py_unwind(mark);
  current->thread->is_hidden = false;
  return result;
}

void interpreter_begin(struct interpretation *interpretation) {
  current = interpretation;
  patch_apply(&patch);
}

/* The patch cannot stay, as Dynamo may have to trace that function. */
void interpreter_end(void) {
  patch_remove(&patch);
  current = NULL;
}

py_object *interpreter_run(py_object *inputs) {
  const struct graph *graph = current->run->graph;
  py_object *class = py_get(py_import("torch.fx"), "Interpreter");
  py_object *interpreter =
      py_apply(class, py_build("(O)", graph->root), py_build("{sO}", "graph", graph->nodes));
  return py_tuple(interpret(interpreter, inputs));
}
