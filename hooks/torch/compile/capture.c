#include "hooks/torch/compile/capture.h"

#include "common/settings/options.h"
#include "hooks/kit/exclusion.h"
#include "hooks/kit/patches.h"
#include "hooks/torch/compile/effects.h"
#include "hooks/torch/compile/forward.h"
#include "hooks/torch/compile/nodes.h"
#include "hooks/torch/compile/places.h"
#include "hooks/torch/compile/uses.h"
#include "hooks/torch/modules.h"
#include "hooks/torch/tensors.h"

#include <string.h>

#define MAX_NESTING 16
#define NOT_UNDERSTOOD "tfc does not understand its graph"

/* Why some graphs run unwrapped, or NULL. */
static const char *_Atomic miss = "this release has moved a function that tfc looks for";
static AGENT_THREAD_LOCAL py_object *tracer; /* Dynamo's OutputGraph, while it calls a back end */
static AGENT_THREAD_LOCAL size_t captured_count;

/* ---- Reading a graph ---- */

static void read_nodes(struct graph *graph, py_object *module, int depth) {
  PY_EACH (node, py_get(module, "graph.nodes")) {
    size_t mark = py_mark();
    effects_note_node(graph, node);
    places_note_modules(graph, node, tracer);
    py_object *attribute = fx_is(node, "get_attr") ? py_get(module, fx_name(node)) : NULL;
    if (attribute && !depth && !tensor_of_object(attribute))
      py_set(graph->root, fx_name(node), attribute);
    if (py_temporary(py_attribute(attribute, "graph")) && depth < MAX_NESTING)
      read_nodes(graph, attribute, depth + 1);
    py_unwind(mark);
  }
}

/* Dynamo builds some tensors into the graph, such as an optimizer's weights and state. */
static py_object *constant_of(py_object *module, py_object *node) {
  py_object *attribute = fx_is(node, "get_attr") ? py_get(module, fx_name(node)) : NULL;
  return tensor_of_object(attribute) ? attribute : NULL;
}

/* Back ends rewrite the graph in place. The copy drops its examples, which would keep the
 * compiler's state alive. */
static py_object *copy_of_nodes(py_object *module) {
  py_object *copy = py_call(py_import("torch.fx"), "Graph", "()");
  py_call(copy, "output", "(O)", py_call(copy, "graph_copy", "(O{})", py_get(module, "graph")));
  PY_EACH (node, py_get(copy, "nodes")) {
    size_t mark = py_mark();
    if (constant_of(module, node))
      py_set(node, "op", py_build("s", "placeholder"));
    py_object *stack = fx_meta(node, "stack_trace"), *modules = fx_meta(node, "nn_module_stack");
    py_set(node, "meta",
           py_build("{sOsO}", "stack_trace", stack ? stack : py.none, "nn_module_stack",
                    modules ? py_tuple(modules) : py.none));
    py_unwind(mark);
  }
  return copy;
}

static py_object *read_graph(py_object *module) {
  py_object *inputs = py_build("[]"), *constants = py_build("[]");
  PY_EACH (node, py_get(module, "graph.nodes")) {
    py_object *constant = constant_of(module, node);
    if (constant)
      py_call(constants, "append", "(O)", constant);
    if (constant || fx_is(node, "placeholder"))
      py_call(inputs, "append", "(O)", node);
  }
  py_object *capsule = py_tuple(inputs) ? graph_new(py_length(inputs)) : NULL;
  if (!capsule)
    return NULL;
  struct graph *graph = held_by(capsule);
  graph->constants = py_keep(py_tuple(constants));
  graph->argument_count = graph->input_count - py_length(constants);
  PY_EACH (input, inputs) {
    graph->uses[input_index] = effects_on_input(input);
    if (input_index < graph->argument_count && !fx_is(input, "placeholder"))
      graph->refusal = agent_name_of(NOT_UNDERSTOOD);
  }
  modules_read_running();
  graph->scopes = py_keep(py_build("{}"));
  graph->root = py_keep(py_call(py_import("torch.nn"), "Module", "()"));
  read_nodes(graph, module, 0);
  uses_find(graph, module, inputs);
  if (!graph->refusal)
    graph->nodes = py_keep(copy_of_nodes(module));
  if (py_forgive())
    graph->refusal = agent_name_of(NOT_UNDERSTOOD);
  return capsule;
}

/* ---- The two private functions that are wrapped ---- */

static patch_wrapper call_back_end, compile_graph;
/* Under DDP, the outer one splits the graph, and calls the inner one for each part. */
static struct patch outer = {"torch._dynamo.output_graph", "OutputGraph", "call_user_compiler",
                             .wrapper = compile_graph},
                    inner = {"torch._dynamo.repro.after_dynamo", "WrapBackendDebug", "__call__",
                             .wrapper = call_back_end};

static py_object *call_back_end(py_object *unused, py_object *arguments, py_object *keywords) {
  static struct py_method method = {"compiled_graph", (void *)forward_run,
                                    PY_METHOD_VARARGS | PY_METHOD_KEYWORDS, NULL};
  (void)unused;
  size_t mark = py_mark();
  py_object *capsule = tracer ? read_graph(py_item(arguments, 1)) : NULL;
  py_forgive();
  py_object *result = patch_call(&inner, arguments, keywords);
  if (result && capsule) {
    ((struct graph *)held_by(capsule))->compiled = result;
    result = py_function(&method, capsule);
    captured_count++;
  }
  py_unwind(mark);
  return result;
}

static bool is_set(py_object *value) {
  return value && value != py.none && py.PyObject_IsTrue(value) > 0;
}

/* A graph that is exported or stored must stay what the back end made it. */
static py_object *compile_graph(py_object *unused, py_object *arguments, py_object *keywords) {
  (void)unused;
  struct torch_thread *thread = this_thread();
  py_object *self = py_item(arguments, 0), *outer_tracer = tracer;
  bool is_exported = is_set(py_own_attribute(self, "export")),
       is_stored = is_set(py_own_attribute(self, "package"));
  size_t count_before = captured_count;
  tracer = is_exported || is_stored || !thread || !patch_apply(&inner) ? NULL : self;
  if (thread)
    thread->compile_depth++;
  py_object *result = patch_call(&outer, arguments, keywords);
  if (thread)
    thread->compile_depth--;
  tracer = outer_tracer;
  if (result && !is_exported && captured_count == count_before)
    miss = is_stored ? "precompiled graphs cannot be replayed"
                     : "this release has moved a function that tfc looks for";
  return result;
}

/* ---- Start-up ---- */

/* As torch.compiler.set_stance() does. TORCH_COMPILE_DISABLE makes fullgraph=True fail. */
static void switch_compiler_off(void) {
  py_set(py_global("torch._dynamo.eval_frame", "_stance"), "stance", py_build("s", "force_eager"));
  if (py_forgive() || !py_global("torch._dynamo.eval_frame", "_stance"))
    agent_unwatched("the inside of torch.compile regions (TFC_UNFUSE does not know this release)",
                    "set TORCH_COMPILE_DISABLE=1");
}

bool capture_watch(void) {
  static bool is_settled, is_early;
  bool has_compiler = py_global("torch._dynamo.eval_frame", "OptimizedModule") &&
                      py_global(outer.module, outer.class_name);
  is_early |= !has_compiler;
  if (is_settled || !has_compiler)
    return is_settled;
  size_t mark = py_mark();
  py_object *precompiles = py_attribute(py_import("torch._dynamo.config"), "caching_precompile");
  if (options_get()->unfuse)
    switch_compiler_off();
  else if (!is_early)
    miss = "it may have compiled them before tfc came";
  else if (py_is_true(py_temporary(precompiles)))
    miss = "precompiled graphs cannot be replayed";
  else if (patch_apply(&outer))
    miss = NULL;
  py.PyErr_Clear();
  py_unwind(mark);
  return is_settled = true;
}

bool graphs_are_captured(void) {
  static atomic_bool has_told;
  const char *reason = miss;
  if (reason && !has_told && !atomic_exchange(&has_told, true)) {
    char what[200];
    struct text text = TEXT_OVER(what);
    text_addf(&text, "the inside of torch.compile regions (%s)", reason);
    agent_unwatched(what, "a finding names the region, and TFC_UNFUSE=1 gives the line");
  }
  return !reason;
}
