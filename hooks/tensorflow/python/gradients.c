#include "hooks/tensorflow/python/gradients.h"

#include "hooks/kit/patches.h"
#include "hooks/tensorflow/graph/losses.h"
#include "hooks/tensorflow/registry.h"
#include "hooks/tensorflow/runtime/calls.h"
#include "hooks/tensorflow/runtime/sinks.h"

static struct {
  bool (*is_tensor)(const py_object *);
  tf_handle *(*handle_of)(const py_object *);
} eager;

static bool ready(void) {
  static const struct symbol_binding bindings[] = {
      {"_Z22EagerTensor_CheckExactPK7_object", &eager.is_tensor},
      {"_Z18EagerTensor_HandlePK7_object", &eager.handle_of}};
  static bool tried;
  if (!tried && tf_watching()) {
    tried = true;
    if (!python_api_bind() || tf_bind_symbols(bindings, ARRAY_LENGTH(bindings)))
      agent_blind("TensorFlow's gradient tapes (unknown layout)",
                  "use a release that docs/tensorflow.md lists");
  }
  return eager.handle_of && tf_watching();
}

/* ---- Graphs ---- */

/* An Operation's _c_op is a pybind11 object, whose first field points to what it wraps. */
static struct node *node_of_operation(py_object *operation) {
  py_object *wrapper = py_attribute(operation, "_c_op");
  struct node *node =
      wrapper && wrapper != py.none ? node_at(*(tf_operation **)py_body(wrapper)) : NULL;
  py.Py_DecRef(wrapper);
  return node;
}

static void mark_symbolic_loss(py_object *tensor) {
  py_object *index = py_attribute(tensor, "value_index");
  py_object *operation = py_is(index, PY_INT) ? py_attribute(tensor, "op") : NULL;
  if (operation)
    loss_mark((struct edge){node_of_operation(operation), (int)py.PyLong_AsLong(index)});
  py.Py_DecRef(operation);
  py.Py_DecRef(index);
}

static py_object *call_differentiating(const struct patch *patch, struct differentiation what,
                                       py_object *arguments, py_object *keywords) {
  struct differentiation outer = origin_differentiate(what);
  py_object *result = patch_call(patch, arguments, keywords);
  origin_differentiate(outer);
  return result;
}

static patch_wrapper differentiate_graph, differentiate_node, differentiate_taped_op;

#define MODULE "tensorflow.python.ops.gradients_util"
static struct patch graph_patch = {MODULE, .name = "_GradientsHelper",
                                   .wrapper = differentiate_graph};
static struct patch node_patch = {MODULE, .name = "_MaybeCompile", .wrapper = differentiate_node};
static struct patch taped_op_patch = {.name = "_gradient_function",
                                      .wrapper = differentiate_taped_op};

/* (ys, xs, grad_ys=None, ...). With grad_ys, ys is only a part of some larger computation. */
static py_object *differentiate_graph(py_object *unused, py_object *arguments,
                                      py_object *keywords) {
  (void)unused;
  py_object *targets = py_item(arguments, 0), *seeds = py_item(arguments, 2);
  if (!seeds && keywords)
    seeds = py.PyDict_GetItemString(keywords, "grad_ys");
  if (targets && (!seeds || seeds == py.none) && ready()) {
    for (ssize_t i = 0; py_is(targets, PY_LIST) && i < py.PyList_Size(targets); i++)
      mark_symbolic_loss(py.PyList_GetItem(targets, i));
    if (!py_is(targets, PY_LIST) && !eager.is_tensor(targets))
      mark_symbolic_loss(targets);
  }
  return call_differentiating(&graph_patch, (struct differentiation){.active = true}, arguments,
                              keywords);
}

/* (scope, op, ...) */
static py_object *differentiate_node(py_object *unused, py_object *arguments, py_object *keywords) {
  (void)unused;
  const struct node *node = ready() ? node_of_operation(py_item(arguments, 1)) : NULL;
  struct differentiation what = {true, node ? &node->origin : NULL, node ? node->kind : NULL};
  return call_differentiating(&node_patch, what, arguments, keywords);
}

bool gradients_patch(void) {
  return patch_apply(&graph_patch) && patch_apply(&node_patch);
}

/* ---- Tapes ----
 * A tape keeps the str that names an op's type, and hands that very object to the gradient
 * function. So each origin gets an equal str of its own, which the op is recorded under. */

struct tag {
  struct origin origin;
  const struct op_kind *kind;
  py_object *type_name;
};

/* Borrowed. */
static py_object *tagged(py_object *type_name, const struct origin *origin) {
  const char *name = py_string(type_name);
  if (!name)
    return type_name;
  uint64_t key =
      hash_combine(hash_combine(hash_string(name), (uintptr_t)origin->place), origin->scope);
  struct tag *tag = registry_find(TAG_BY_ORIGIN, key);
  if (tag)
    return tag->type_name;
  if (!(tag = registry_allocate(sizeof *tag)))
    return type_name;
  *tag = (struct tag){*origin, op_kind_named(name), py.PyUnicode_FromString(name)};
  if (!tag->type_name) {
    py.PyErr_Clear();
    return type_name;
  }
  registry_put(TAG_BY_ORIGIN, key, tag);
  registry_put(TAG_BY_OBJECT, (uintptr_t)tag->type_name, tag);
  return tag->type_name;
}

/* A new reference to a copy of a tuple, with one item replaced. */
static py_object *with_item(py_object *tuple, ssize_t index, py_object *replacement) {
  ssize_t size = py.PyTuple_Size(tuple);
  py_object *copy = py.PyTuple_New(size);
  for (ssize_t i = 0; copy && i < size; i++) {
    py_object *item = i == index ? replacement : py.PyTuple_GetItem(tuple, i);
    py.Py_IncRef(item);
    py.PyTuple_SetItem(copy, i, item);
  }
  return copy;
}

static AGENT_THREAD_LOCAL int open_tapes;

/* Runs an eager op, given (context, type, name, inputs...), and records it on the open tapes. */
TF_INTERPOSE(py_object *, execute_eagerly, "_Z24TFE_Py_FastPathExecute_CP7_object",
             (py_object * arguments)) {
  if (!open_tapes || !py_item(arguments, 1))
    return real_execute_eagerly()(arguments);
  struct origin origin = origin_here();
  py_object *own = with_item(arguments, 1, tagged(py_item(arguments, 1), &origin));
  if (!own)
    return NULL;
  const struct origin *outer = calls_announce(&origin);
  py_object *result = real_execute_eagerly()(own);
  calls_announce(outer);
  py.Py_DecRef(own);
  return result;
}

/* Records a node of a graph, or an eager op that took the slow path. */
TF_INTERPOSE(py_object *, record_gradient, "_Z21TFE_Py_RecordGradientP7_objectS0_S0_S0_S0_",
             (py_object * type_name, py_object *inputs, py_object *attributes, py_object *results,
              py_object *name_scope)) {
  if (open_tapes) {
    struct origin origin = origin_here();
    type_name = tagged(type_name, &origin);
  }
  return real_record_gradient()(type_name, inputs, attributes, results, name_scope);
}

static py_object *differentiate_taped_op(py_object *unused, py_object *arguments,
                                         py_object *keywords) {
  (void)unused;
  const struct tag *tag = registry_find(TAG_BY_OBJECT, (uintptr_t)py_item(arguments, 0));
  struct differentiation what = {true, tag ? &tag->origin : NULL, tag ? tag->kind : NULL};
  return call_differentiating(&taped_op_patch, what, arguments, keywords);
}

TF_INTERPOSE(py_object *, register_gradient_function,
             "_Z31TFE_Py_RegisterGradientFunctionP7_object", (py_object * function)) {
  py_object *wrapper = ready() ? patch_wrap(&taped_op_patch, function) : NULL;
  py_object *result = real_register_gradient_function()(wrapper ? wrapper : function);
  if (wrapper)
    py.Py_DecRef(wrapper);
  return result;
}

static void count_tapes(int change) {
  if (!ready())
    return;
  bool was_recording = open_tapes > 0;
  open_tapes = open_tapes + change > 0 ? open_tapes + change : 0;
  if (was_recording && !open_tapes)
    agent_progress(AGENT_TAPE_ENDS, NULL);
  else if (!was_recording && open_tapes && !origin_is_differentiating())
    agent_progress(AGENT_TAPE_BEGINS, NULL);
}

TF_INTERPOSE(py_object *, start_tape, "_Z17TFE_Py_TapeSetNewP7_objectS0_",
             (py_object * persistent, py_object *watch_variables)) {
  count_tapes(1);
  return real_start_tape()(persistent, watch_variables);
}

TF_INTERPOSE(void, resume_tape, "_Z17TFE_Py_TapeSetAddP7_object", (py_object * tape)) {
  count_tapes(1);
  real_resume_tape()(tape);
}

TF_INTERPOSE(void, stop_tape, "_Z20TFE_Py_TapeSetRemoveP7_object", (py_object * tape)) {
  count_tapes(-1);
  real_stop_tape()(tape);
}

static enum agent_action check_eager_loss(py_object *tensor) {
  tf_handle *handle = eager.handle_of(tensor);
  void *thread = py.PyEval_SaveThread();
  enum agent_action action = sink_eager_loss(handle);
  py.PyEval_RestoreThread(thread);
  return action;
}

/* Returns false, with an exception or `status` set, if the gradient must not be taken. */
static bool check_targets(py_object *targets, bool are_losses, tf_status *status) {
  for (ssize_t i = 0; py_is(targets, PY_LIST) && i < py.PyList_Size(targets); i++) {
    py_object *target = py.PyList_GetItem(targets, i);
    if (eager.is_tensor(target))
      agent_progress(AGENT_BACKWARD_BEGINS, NULL);
    if (are_losses && !eager.is_tensor(target)) {
      mark_symbolic_loss(target);
    } else if (are_losses && check_eager_loss(target) == AGENT_STOP) {
      tf.TF_SetStatus(status, TF_INVALID_ARGUMENT, agent_stop_message());
      return false;
    }
  }
  return !py.PyErr_Occurred();
}

TF_INTERPOSE(py_object *, tape_gradient,
             "_Z19TFE_Py_TapeGradientP7_objectS0_S0_S0_S0_S0_P10TSL_Status",
             (py_object * tape, py_object *targets, py_object *sources, py_object *seeds,
              py_object *raw_sources, py_object *unconnected, tf_status *status)) {
  if (ready() &&
      !check_targets(targets, seeds == py.none && !(place_here()->marks & PLACE_JACOBIAN), status))
    return NULL;
  struct differentiation outer = origin_differentiate((struct differentiation){.active = true});
  py_object *gradients =
      real_tape_gradient()(tape, targets, sources, seeds, raw_sources, unconnected, status);
  origin_differentiate(outer);
  return gradients;
}
