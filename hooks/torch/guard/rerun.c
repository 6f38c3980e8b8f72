#include "hooks/torch/guard/rerun.h"

#include "hooks/kit/frames.h"
#include "hooks/torch/compile/inputs.h"
#include "hooks/torch/guard/region.h"
#include "hooks/torch/guard/state.h"
#include "hooks/torch/spans.h"
#include "hooks/torch/tensors.h"

#define MOST_BYTES_COPIED (1 << 20) /* of a buffer; a larger one is not written */

struct rerun {
  struct torch_thread *thread;
  const struct guard_region *region;
  const struct model_call *call;
  py_object *leaves;   /* what is differentiated, by the address of the tensor that it stands for */
  py_object *answered; /* a dict with the index of each output that has been given a bad value */
  bool uses_all_seeds;
  const char *doubt;
};

static py_object *address_of(const py_object *object) {
  return py_build("n", (ssize_t)object);
}

static void add_leaf(const struct rerun *rerun, py_object *original, py_object *leaf) {
  const struct tensor *tensor = tensor_of_object(original);
  if (tensor && torch.requires_grad(tensor))
    py_call(rerun->leaves, "setdefault", "(OO)", address_of(original), leaf);
}

static void add_weight(py_object *weight, void *rerun) {
  add_leaf(rerun, weight, weight);
}

/* It shares the argument's memory, and so its lineage. */
static py_object *stand_in_for(py_object *argument, void *context) {
  const struct rerun *rerun = context;
  if (!torch.requires_grad(tensor_of_object(argument)))
    return argument;
  add_leaf(rerun, argument, py_call(py_call(argument, "detach", "()"), "requires_grad_", "()"));
  return py_call(rerun->leaves, "get", "(O)", address_of(argument));
}

/* Running statistics are not kept from before the call, as no result depends on them. */
static void copy_buffers(py_object *module, void *context) {
  const struct rerun *rerun = context;
  const struct model *model = rerun->call->model;
  py_object *buffers = py_own_attribute(module, "_buffers"), *key, *buffer;
  bool has_statistics = model->updates_statistics && !model->writes_buffers &&
                        py_own_attribute(module, "track_running_stats") &&
                        py_is_true(py_own_attribute(module, "training"));
  struct agent_view view;
  for (ssize_t i = 0; py_is(buffers, PY_DICT) && py.PyDict_Next(buffers, &i, &key, &buffer);) {
    if (!tensor_view(tensor_of_object(buffer), &view) || view.storage.bytes > MOST_BYTES_COPIED)
      continue;
    py_object *copy = has_statistics && view_is_float(&view)
                          ? py_call(buffer, "nan_to_num", "(ddd)", 0.0, 0.0, 0.0)
                          : inputs_stand_in(rerun->thread, buffer);
    if (copy)
      py.PyObject_SetItem(buffers, key, copy);
  }
}

static void append_to(py_object *member, void *list) {
  py.PyList_Append(list, member);
}

/* Several calls may add to one gradient. The first to give a bad value answers for it. */
static void answer(const struct rerun *rerun, uint32_t output, py_object *value) {
  struct agent_view view;
  py_object *index = py_build("I", output);
  if (!tensor_view(tensor_of_object(value), &view) ||
      py_is_true(py_call(rerun->answered, "get", "(O)", index)))
    return;
  agent_replayed(&rerun->region->op, output, &view);
  if (py_length(rerun->region->calls) > 1 && agent_replay_has_bad(&rerun->region->op, output))
    py_call(rerun->answered, "setdefault", "(OO)", index, py_boolean(true));
}

static void answer_forward(const struct rerun *rerun, py_object *results) {
  py_object *list = py_build("[]");
  if (list)
    model_each_member(rerun->call->module, "_buffers", append_to, list);
  py_object *buffers = py_tuple(list);
  for (uint32_t i = 0; i < rerun->region->op.output_count; i++) {
    struct output_source source = rerun->region->sources.items[i];
    answer(rerun, i, py_item(source.tensor ? buffers : results, source.index));
  }
}

/* The graph is retained, as an attribute of the model may lead into the real one. */
static void answer_backward(const struct rerun *rerun, py_object *results) {
  py_object *outputs = py_build("[]"), *seeds = py_build("[]"), *index, *seed,
            *builtins = py_import("builtins");
  for (ssize_t i = 0; py.PyDict_Next(rerun->call->seeds, &i, &index, &seed) &&
                      (rerun->uses_all_seeds || !py_length(seeds));) {
    py_call(outputs, "append", "(O)", py_item(results, py_integer(index)));
    py_call(seeds, "append", "(O)", seed);
  }
  py_object *arguments =
      py_build("(OOO)", outputs, py_tuple(py_call(rerun->leaves, "values", "()")), seeds);
  py_object *keywords =
      py_build("{sOsO}", "allow_unused", py_boolean(true), "retain_graph", py_boolean(true));
  py_object *grad = py_get(py_import("torch.autograd"), "grad");
  state_switch_autocast_off();
  rerun->thread->is_hidden = false;
  py_object *values = py_apply(grad, arguments, keywords);
  rerun->thread->is_hidden = true;
  py_object *gradients =
      py_call(builtins, "dict", "(O)", py_call(builtins, "zip", "(OO)", rerun->leaves, values));
  for (uint32_t i = 0; gradients && i < rerun->region->op.output_count; i++) {
    size_t mark = py_mark();
    answer(rerun, i,
           py_call(gradients, "get", "(O)", address_of(rerun->region->sources.items[i].tensor)));
    py_unwind(mark);
  }
}

static void run_passes(struct rerun *rerun) {
  const struct model_call *call = rerun->call;
  char unused[8];
  struct text why = TEXT_OVER(unused);
  for (size_t i = 0; i < call->tensor_count; i++)
    if (inputs_version(call->tensors[i].value) != call->tensors[i].version)
      rerun->doubt = "an argument has been changed since the call";
  rerun->leaves = py_build("{}");
  state_restore_attributes(call->attributes);
  model_each_module(call->module, copy_buffers, rerun);
  model_each_member(call->module, "_parameters", add_weight, rerun);
  py_object *arguments = model_map_arguments(call->arguments, stand_in_for, rerun, &why);
  py_object *keywords = model_map_arguments(call->keywords, stand_in_for, rerun, &why);
  state_restore_generators(call->generator_states, call->gpu);
  rerun->thread->is_hidden = false;
  py_object *result = model_run(call->module, arguments, keywords);
  rerun->thread->is_hidden = true;
  py_object *results = model_results(result);
  if (results)
    (rerun->region->op.phase == PHASE_BACKWARD ? answer_backward : answer_forward)(rerun, results);
}

/* Returns false, with the error, if the call has failed. */
static bool run_aside(struct rerun *rerun, struct text *error) {
  const struct model_call *call = rerun->call;
  size_t mark = py_mark();
  rerun->thread->replay_place = call->place;
  rerun->thread->rerun.caller = call->place.site;
  py_object *generators = state_of_generators(ALL_GENERATORS, call->gpu),
            *attributes = state_of_attributes(call->module);
  struct outer_modes outer = state_enter_modes(call, call->end_node > call->first_node);
  if (!py.PyErr_Occurred())
    run_passes(rerun);
  py_object *type, *value, *traceback;
  bool is_interrupted = py.PyErr_Occurred() && !py.PyErr_ExceptionMatches(*py.exception);
  bool has_failed = is_interrupted || py_catch(error);
  py.PyErr_Fetch(&type, &value, &traceback);
  state_leave_modes(outer);
  state_restore_attributes(attributes);
  state_restore_generators(generators, call->gpu);
  py.PyErr_Clear();
  py_unwind(mark);
  py.PyErr_Restore(type, value, traceback);
  return !has_failed;
}

/* Only a call's first seed is sure to come from outside it alone, so the others are a second try.
 */
static enum agent_replay_end try_calls(struct rerun *rerun, struct text *why) {
  char message[400];
  struct text error = TEXT_OVER(message);
  for (int attempt = 0; attempt < 2; attempt++) {
    rerun->uses_all_seeds = attempt;
    PY_EACH (capsule, rerun->region->calls) {
      const struct model_call *call = rerun->call = call_in(capsule);
      bool is_backward = rerun->region->op.phase == PHASE_BACKWARD;
      if (call->is_out_of_room)
        rerun->doubt = "the gradients of its results did not fit in TFC_REPLAY_SIZE";
      if (!call->module || py_length(call->seeds) < attempt + (is_backward || attempt))
        continue;
      if (!run_aside(rerun, &error)) {
        text_addf(why, "it failed with %s", error.length ? message : "an interruption");
        return AGENT_REPLAY_REFUSED;
      }
      if (!rerun->doubt && agent_replay_explains(&rerun->region->op))
        return AGENT_REPLAY_EXACT;
    }
  }
  text_add(why, rerun->doubt
                    ? rerun->doubt
                    : "it stayed finite; the model may depend on state that tfc does not keep");
  return AGENT_REPLAY_INEXACT;
}

enum agent_replay_end rerun_region(const struct agent_op *op, struct text *why) {
  struct torch_thread *thread = this_thread();
  struct python_frame frame;
  if (!thread || py.Py_IsFinalizing()) {
    text_add(why, "the process is ending or out of memory");
    return AGENT_REPLAY_REFUSED;
  }
  int gil = py.PyGILState_Ensure();
  size_t mark = py_mark();
  bool was_hidden = thread->is_hidden;
  struct hidden_nodes hidden_nodes = thread->hidden_nodes;
  struct rerun rerun = {thread, (const struct guard_region *)op, .answered = py_build("{}")};
  thread->is_replaying = thread->is_hidden = true;
  thread->rerun.boundary = python_innermost_frame(&frame) ? frame.record : NULL;
  span_begin_aside(thread, &rerun);
  enum agent_replay_end end = try_calls(&rerun, why);
  span_end(thread, (const struct record *)&rerun);
  py_unwind(mark);
  thread->rerun.caller = 0;
  thread->is_replaying = false;
  thread->is_hidden = was_hidden;
  thread->hidden_nodes = hidden_nodes;
  py.PyGILState_Release(gil);
  return end;
}
