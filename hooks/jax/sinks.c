#include "hooks/jax/sinks.h"

#include "hooks/jax/dataflow.h"
#include "hooks/jax/pending.h"
#include "hooks/kit/patches.h"

static void give_to_sink(enum agent_sink_kind kind, const char *name, py_object *array) {
  struct views views = {0};
  views_add(&views, array, NULL, 0);
  struct agent_op reader = op_at(place_of_call(), (struct agent_op_type){0});
  reader.type.name = agent_name_of(name);
  reader.inputs = views_finish(&views);
  reader.input_count = views.count;
  if (!py.PyErr_Occurred())
    jax_obey(agent_sink(kind, &reader));
  views_free(&views);
}

/* ---- jax.grad checks each weight, runs the function, and checks the loss ---- */

static patch_wrapper check_weight, check_loss;
static struct patch weight_patch = {"jax._src.api", .name = "_check_input_dtype_grad",
                                    .wrapper = check_weight};
static struct patch loss_patch = {"jax._src.api", .name = "_check_scalar", .wrapper = check_loss};

static py_object *check_weight(py_object *unused, py_object *arguments, py_object *keywords) {
  py_object *weight = py_item(arguments, 2);
  (void)unused;
  if (jax_is_aside || !jax.array_type)
    return patch_call(&weight_patch, arguments, keywords);
  size_t mark = jax_enter();
  if (jax_is_tracer(weight)) {
    dataflow_mark(weight, false);
  } else if (py_is_true(py_call(jax.core, "trace_state_clean", "()"))) {
    pending_check(UINT64_MAX);
    agent_progress(AGENT_TAPE_BEGINS, NULL);
    if (!array_notes(weight)->role)
      agent_progress(AGENT_MODEL_BEGINS, NULL);
    array_notes(weight)->role = AGENT_ROLE_WEIGHT;
  }
  jax_leave(mark);
  return patch_call(&weight_patch, arguments, keywords);
}

static py_object *check_loss(py_object *unused, py_object *arguments, py_object *keywords) {
  py_object *loss = py_item(arguments, 0);
  (void)unused;
  if (jax_is_aside || !jax.array_type)
    return patch_call(&loss_patch, arguments, keywords);
  size_t mark = jax_enter();
  dataflow_mark(loss, true);
  if (jax_is_array(array_under_tracers(loss))) {
    pending_check(UINT64_MAX);
    give_to_sink(AGENT_SINK_LOSS, "jax.grad", loss);
    agent_progress(AGENT_TAPE_ENDS, NULL);
  }
  jax_leave(mark);
  return patch_call(&loss_patch, arguments, keywords);
}

/* ---- Reading ---- */

/* The program is about to wait for the array anyway. Returns false if it gets an exception. */
static bool note_read(py_object *array) {
  if (jax_is_aside || py.PyErr_Occurred())
    return true;
  size_t mark = jax_enter();
  struct views views = {0};
  bool may_be_bad = false;
  pending_check(array_notes(array)->call);
  if (array_notes(array)->shard_count && *agent_bad_tensor_count)
    views_add_unread(&views, array, &(struct port){.shape = &(int64_t){0}});
  for (uint32_t i = 0; i < views.count; i++)
    may_be_bad |= agent_may_be_bad(&views.items[i]);
  views_free(&views);
  if (may_be_bad && !py_is_true(py_call(array, "is_deleted", "()")))
    give_to_sink(AGENT_SINK_OUTPUT, "read", array);
  return jax_leave(mark);
}

static patch_wrapper read_value;
static struct patch value_patch = {.name = "_value", .wrapper = read_value};
static int (*get_buffer)(py_object *array, struct py_buffer *buffer, int flags);

static py_object *read_value(py_object *unused, py_object *arguments, py_object *keywords) {
  (void)unused;
  note_read(py_item(arguments, 0));
  return patch_call(&value_patch, arguments, keywords);
}

/* On the CPU, NumPy takes the memory this way. It forgives an error and then tries `_value`. */
static int read_buffer(py_object *array, struct py_buffer *buffer, int flags) {
  if (note_read(array))
    return get_buffer(array, buffer, flags);
  buffer->owner = NULL;
  return -1;
}

const char *sinks_patch(void) {
  py_object *getter = py_optional(jax.array_type, "_value.fget");
  void **buffer_methods = *type_slot(jax.array_type, TYPE_BUFFER_METHODS);
  if (!getter)
    return "Array._value";
  if (!patch_apply(&weight_patch) || !patch_apply(&loss_patch))
    return weight_patch.is_in_place ? loss_patch.name : weight_patch.name;
  py_set(jax.array_type, "_value",
         py_call(py_import("builtins"), "property", "(O)",
                 py_temporary(patch_wrap(&value_patch, getter))));
  if (buffer_methods && *buffer_methods) {
    get_buffer = (__typeof__(get_buffer))*buffer_methods;
    *buffer_methods = (void *)read_buffer;
  }
  return NULL;
}
