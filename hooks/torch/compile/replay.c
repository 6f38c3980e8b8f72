#include "hooks/torch/compile/replay.h"

#include "hooks/torch/compile/generators.h"
#include "hooks/torch/compile/inputs.h"
#include "hooks/torch/compile/interpreter.h"
#include "hooks/torch/tensors.h"

#include <string.h>

struct attempt {
  struct interpretation interpretation;
  const struct graph_op *region;
  py_object *leaves, *inputs, *results; /* tuples */
  const char *doubt;
  bool drew_other_numbers;
};

static void set_modes(const struct graph_run *run, bool is_forward) {
  static const char *const devices[] = {AUTOCAST_DEVICES};
  py_object *package = py_import("torch"), *bindings = py_import("torch._C");
  for (size_t i = 0; i < ARRAY_LENGTH(devices); i++) {
    if (!run->autocast_types[i])
      continue;
    py_call(package, "set_autocast_dtype", "(sO)", devices[i], run->autocast_types[i]);
    py_call(package, "set_autocast_enabled", "(sO)", devices[i], py_boolean(is_forward));
  }
  py_call(package, "clear_autocast_cache", "()");
  py_call(bindings, "_set_grad_enabled", "(O)", py_boolean(run->has_grad_mode));
  /* A GPU's own autograd thread may be the one that waits for this replay. */
  py_call(bindings, "_set_multithreading_enabled", "(O)", py_boolean(false));
  if (run->is_on_gpu)
    py_call(package, "cuda.set_device", "(i)", run->gpu);
}

/* Only weights that the graph is known to leave alone are used as they are. Of a large input that
 * it has written, what is left of the old values is the best there is. */
static py_object *leaf_for(struct attempt *attempt, const struct kept_input *input) {
  struct torch_thread *thread = attempt->interpretation.thread;
  if (input->is_written && !input->copy)
    return py_call(py_call(input->value, "detach", "()"), "nan_to_num", "(ddd)", 0.0, 0.0, 0.0);
  if (input->is_parameter && !input->is_written && !attempt->region->run->graph->may_write_any)
    return py_call(input->value, "detach", "()");
  if (attempt->region->seeds && !input->is_parameter && !input->copy &&
      inputs_version(input->value) != input->version)
    attempt->doubt = "an input was changed between the forward and the backward pass";
  py_object *copy = inputs_stand_in(thread, input->copy ? input->copy : input->value);
  struct agent_view original, view;
  agent_name name = 0;
  enum agent_role role =
      tensor_view(tensor_of_object(input->value), &original) ? agent_role_of(&original, &name) : 0;
  if (role && tensor_view(tensor_of_object(copy), &view))
    view_set_role(&view, role, name);
  return copy;
}

static void copy_inputs(struct attempt *attempt) {
  const struct graph_run *run = attempt->region->run;
  struct torch_thread *thread = attempt->interpretation.thread;
  py_object *leaves = py_build("[]"), *inputs = py_build("[]");
  for (const struct kept_input *input = run->inputs; input < run->inputs + run->graph->input_count;
       input++) {
    py_object *leaf = input->is_tensor ? leaf_for(attempt, input) : input->value, *value = leaf;
    struct agent_view view;
    if (tensor_view(tensor_of_object(leaf), &view) && !agent_replay_reserve(0)) {
      attempt->interpretation.is_out_of_room = true;
      py.PyErr_SetString(*py.exception, "no room");
    }
    if (input->requires_grad)
      py_call(leaf, "requires_grad_", "()");
    /* Autograd lets no leaf be written. */
    if (input->is_written && input->grad_fn)
      value = inputs_clone(thread, leaf);
    py_call(leaves, "append", "(O)", leaf);
    py_call(inputs, "append", "(O)", value);
  }
  attempt->leaves = py_tuple(leaves);
  attempt->inputs = py_tuple(inputs);
}

static py_object *value_of(const struct attempt *attempt, ssize_t source) {
  return source < 0 ? py_item(attempt->inputs, SOURCE_OF_INPUT(source))
                    : py_item(attempt->results, source);
}

/* Inputs come in much the same order as edges, so the search goes on from `*next`. */
static ssize_t source_of_edge(const struct graph_run *run, py_object *edge, ssize_t *next) {
  py_object *function = py_item(edge, 0);
  bool is_leaf = !strcmp(py_class_name(function), "AccumulateGrad");
  py_object *leaf = is_leaf ? py_get(function, "variable") : NULL;
  for (ssize_t tried = 0, count = run->graph->input_count; tried < count; tried++) {
    ssize_t index = (*next)++ % count;
    const struct kept_input *input = &run->inputs[index];
    if (is_leaf ? input->value == leaf
                : input->grad_fn == function && input->output_nr == py_integer(py_item(edge, 1)))
      return SOURCE_OF_INPUT(index);
  }
  return NO_SOURCE;
}

/* The source of each of the node's arguments. Those that want a gradient are those with an edge
 * that leads somewhere. */
static py_object *sources_of_arguments(const struct graph_op *region) {
  py_object *edges = py_tuple(py_get(region->node, "next_functions")), *sources = py_build("[]");
  ssize_t edge = 0, next = 0;
  PY_EACH (is_wanted, py_get(region->node, "needs_input_grad")) {
    while (py_is_true(is_wanted) && py_item(py_item(edges, edge), 0) == py.none)
      edge++;
    py_object *found = py_is_true(is_wanted) ? py_item(edges, edge++) : NULL;
    py_call(sources, "append", "(n)",
            found ? source_of_edge(region->run, found, &next) : NO_SOURCE);
  }
  return py_tuple(sources);
}

/* A dictionary of gradients, by the source of each input that has one. */
static py_object *run_backward(const struct attempt *attempt) {
  const struct graph_op *region = attempt->region;
  py_object *outputs = py_build("[]"), *seeds = py_build("[]"), *leaves = py_build("{}");
  PY_EACH (entry, region->run->seeded) {
    py_object *seed = py_item(region->seeds, py_integer(py_item(entry, 0)));
    py_object *output = value_of(attempt, py_integer(py_item(entry, 1)));
    if (py_integer(py_item(entry, 2)))
      output = py_get(output, "_base");
    if (!tensor_of_object(seed))
      continue;
    py_call(outputs, "append", "(O)", output);
    py_call(seeds, "append", "(O)", seed);
  }
  PY_EACH (leaf, attempt->leaves)
    if (region->run->inputs[leaf_index].requires_grad)
      py_call(leaves, "setdefault", "(nO)", SOURCE_OF_INPUT(leaf_index), leaf);
  set_modes(region->run, false);
  py_object *grad = py_get(py_import("torch.autograd"), "grad");
  py_object *arguments =
      py_build("(OOO)", outputs, py_tuple(py_call(leaves, "values", "()")), seeds);
  py_object *keywords = py_build("{sO}", "allow_unused", py_boolean(true));
  attempt->interpretation.thread->is_hidden = false;
  py_object *gradients = py_apply(grad, arguments, keywords), *builtins = py_import("builtins");
  attempt->interpretation.thread->is_hidden = true;
  return py_call(builtins, "dict", "(O)", py_call(builtins, "zip", "(OO)", leaves, gradients));
}

static void run_passes(struct attempt *attempt) {
  const struct graph_op *region = attempt->region;
  const struct graph_run *run = region->run;
  set_modes(run, true);
  copy_inputs(attempt);
  generators_restore(run->generators, run->before);
  attempt->results = interpreter_run(attempt->inputs);
  attempt->drew_other_numbers = py_length(generators_moved_since(run->generators, run->after));
  py_object *gradients = region->seeds ? run_backward(attempt) : NULL;
  py_object *sources = gradients ? sources_of_arguments(region) : NULL;
  for (uint32_t i = 0; i < region->op.output_count && !py.PyErr_Occurred(); i++) {
    ssize_t source =
        sources ? py_integer(py_item(sources, region->sources[i])) : region->sources[i];
    py_object *value =
        gradients ? py_call(gradients, "get", "(n)", source) : value_of(attempt, source);
    struct agent_view view;
    if (tensor_view(tensor_of_object(value), &view))
      agent_replayed(&region->op, i, &view);
    else if (source == NO_SOURCE)
      attempt->doubt = "some of its gradients belong to no known input";
  }
}

static enum agent_replay_end try_once(struct attempt *attempt, struct text *why) {
  char message[400];
  struct text error = TEXT_OVER(message);
  struct torch_thread *thread = attempt->interpretation.thread;
  size_t mark = py_mark();
  thread->has_refused_values = false;
  run_passes(attempt);
  bool has_failed = py_catch(&error);
  py_unwind(mark);
  if (attempt->interpretation.is_out_of_room) {
    text_add(why, "it needs more memory than TFC_REPLAY_SIZE allows");
    return AGENT_REPLAY_REFUSED;
  }
  if (has_failed) {
    bool has_raised = thread->has_refused_values && !attempt->doubt && !strstr(message, "memory");
    text_addf(why, "%s%s", has_raised ? "" : "it failed with ", message);
    return has_raised ? AGENT_REPLAY_RAISED : AGENT_REPLAY_REFUSED;
  }
  if (!attempt->doubt && !attempt->drew_other_numbers)
    return AGENT_REPLAY_EXACT;
  text_add(why, attempt->doubt ? attempt->doubt : "it drew other random numbers");
  return AGENT_REPLAY_INEXACT;
}

/* Few faults depend on which numbers are drawn, and drawing Inductor's takes seconds to compile. */
static enum agent_replay_end try_both_ways(struct attempt *attempt, struct text *why) {
  enum agent_replay_end end = try_once(attempt, why);
  if (end != AGENT_REPLAY_INEXACT || !attempt->drew_other_numbers ||
      agent_replay_explains(&attempt->region->op))
    return end;
  char reason[200];
  struct text second_why = TEXT_OVER(reason);
  attempt->interpretation.compiles_those = true;
  /* On a GPU, seeds that are drawn one by one are not those that are drawn together. */
  if (attempt->region->run->is_on_gpu && py_length(attempt->interpretation.drawing_nodes) > 1)
    return end;
  return try_once(attempt, &second_why) == AGENT_REPLAY_EXACT ? AGENT_REPLAY_EXACT : end;
}

/* The generators and the filters of warnings are global. Changing the filters the usual way would
 * make Python forget which warnings it has shown. */
static enum agent_replay_end replay_aside(struct attempt *attempt, struct text *why) {
  py_object *generators = generators_all(), *states = generators_states(generators);
  py_object *filters = py_get(py_import("warnings"), "filters"), *builtins = py_import("builtins");
  py_object *ignore =
      py_build("(sOOOi)", "ignore", py.none, py_get(builtins, "Warning"), py.none, 0);
  attempt->interpretation.drawing_nodes = py_call(builtins, "set", "()");
  if (!py_call(filters, "insert", "(iO)", 0, ignore)) {
    text_add(why, "it failed with ");
    py_catch(why);
    return AGENT_REPLAY_REFUSED;
  }
  interpreter_begin(&attempt->interpretation);
  enum agent_replay_end end = try_both_ways(attempt, why);
  interpreter_end();
  generators_restore(generators, states);
  py_call(filters, "remove", "(O)", ignore);
  py_call(py_import("torch"), "clear_autocast_cache", "()");
  py.PyErr_Clear();
  return end;
}

enum agent_replay_end replay_graph(const struct agent_op *op, struct text *why) {
  const struct graph_op *region = (const struct graph_op *)op;
  const struct graph_run *run = region->run;
  struct torch_thread *thread = this_thread();
  if (run->refusal || !thread || py.Py_IsFinalizing())
    text_add(why, run->refusal ? run->refusal : "the process is ending or out of memory");
  else if (run->is_on_gpu && run->graph->asserting_op)
    text_addf(why, "its %s could fail an assertion, and so stop the GPU",
              agent_text_of(run->graph->asserting_op));
  if (why->length || !thread)
    return AGENT_REPLAY_REFUSED;

  int gil = py.PyGILState_Ensure();
  thread->is_replaying = thread->is_hidden = true;
  thread->is_in_collective = false;
  thread->replay_place = run->place;
  context_of(thread)->in_optimizer = run->is_in_optimizer;
  struct attempt attempt = {{.thread = thread, .run = run}, region, .doubt = run->doubt};
  enum agent_replay_end end = replay_aside(&attempt, why);
  py_unwind(0);

  py.PyGILState_Release(gil);
  return end;
}
