#include "hooks/jax/replay.h"

#include "common/base/system.h"
#include "hooks/jax/interpreter.h"
#include "hooks/jax/kept.h"

#include <string.h>

/* Each primitive is compiled when it is first met with a new shape, which is most of the time. */
#define MOST_SECONDS 300

static const char inexact[] =
    "this process has only its own part of the batch, which stood in for the other parts";

/* Other processes' rows are filled with this one's. That is no use for weights. */
static py_object *complete_from_own_shards(py_object *array, enum agent_role role) {
  if (py_is_true(py_get(array, "is_fully_replicated")))
    return py_call(array, "addressable_data", "(i)", 0);
  if (role == AGENT_ROLE_WEIGHT)
    return jax_refuse("its weights are sharded over several processes");
  py_object *whole = NULL;
  PY_EACH (shard, py_get(array, "addressable_shards")) {
    py_object *values = py_call(jax.numpy, "asarray", "(O)", py_get(shard, "data"));
    whole = whole ? whole : py_call(jax.numpy, "resize", "(OO)", values, py_get(array, "shape"));
    py_store(whole, py_get(shard, "index"), values);
  }
  return whole;
}

/* Passing through NumPy also takes the mesh out of the array's type. */
py_object *replay_on_one_device(py_object *value, py_object *aval, enum agent_role role) {
  py_object *sharding = py_optional(value, "sharding"), *random = py_import("jax.random");
  if (sharding && !jax_is_array(value))
    return py_call_with(random, "wrap_key_data", "((O){sO})",
                        replay_on_one_device(py_call(random, "key_data", "(O)", value), NULL, role),
                        "impl", py_call(random, "key_impl", "(O)", value));
  if (sharding && !py_is_true(py_get(value, "is_fully_addressable")))
    value = complete_from_own_shards(value, role);
  if (!sharding || !strstr(py_class_name(sharding), "SingleDeviceSharding"))
    value = py_call(jax.numpy, "asarray", "(OO)", value, aval ? py_get(aval, "dtype") : py.none);
  return py_call_with(jax.api, "device_put", "((OO){sO})", value,
                      py_at(py_call(jax.api, "local_devices", "()"), 0), "may_alias",
                      py_boolean(false));
}

/* The copy takes the lineage of the call's own argument. A bad value that has none enters here. */
static py_object *stand_in_for(const struct call *call, uint32_t index, py_object *value,
                               py_object *aval) {
  const struct port *port = &call->program->inputs[index];
  py_object *original = py_at(call->inputs, index);
  enum agent_role role = port->is_differentiated ? AGENT_ROLE_WEIGHT : array_notes(original)->role;
  py_object *copy = replay_on_one_device(value, aval, role);
  struct views views = {0};
  array_notes(copy)->port = port;
  array_notes(copy)->role = role;
  views_add(&views, copy, NULL, AGENT_VIEW_FRESH | AGENT_VIEW_ENTERED);
  struct agent_op op = op_at(call->place, (struct agent_op_type){0});
  op.type = (struct agent_op_type){call->program->type.name,
                                   .traits = AGENT_OP_IN_REPLAY | AGENT_OP_STANDS_IN};
  if (views.count == 1 && view_is_float(views.items)) {
    views_add_unread(&views, original, port);
    op.outputs = views_finish(&views);
    op.outputs->flags |= port->rank || jax_is_array(original) ? 0 : AGENT_VIEW_MEANT;
    op.inputs = op.outputs + 1;
    op.input_count = views.count - 1;
    agent_op_begin(&op);
    op.output_count = 1;
    agent_op_end(&op);
  }
  views_free(&views);
  return copy;
}

static void give_results(const struct agent_op *region, py_object *results) {
  const struct call *call = region->context;
  for (uint32_t i = 0; i < region->output_count && !py.PyErr_Occurred(); i++) {
    struct views views = {0};
    const struct port *port = region->outputs[i].handle;
    views_add(&views, py_at(results, port - call->program->outputs), NULL, 0);
    if (views.count)
      agent_replayed(region, i, views_finish(&views));
    views_free(&views);
  }
}

/* The program may have asked for them only on its own thread. */
static bool has_64_bits(const struct program *program) {
  for (uint32_t i = 0; i < program->input_count; i++)
    if (program->inputs[i].dtype == DTYPE_F64 || program->inputs[i].dtype == DTYPE_I64)
      return true;
  return false;
}

static void run(const struct agent_op *region) {
  const struct call *call = region->context;
  const struct program *program = call->program;
  struct interpreter state = {call, call->place,
                              clock_ns(CLOCK_MONOTONIC) + MOST_SECONDS * (uint64_t)1000000000,
                              program->spans_processes ? inexact : NULL, false};
  py_object *wide =
      has_64_bits(program)
          ? jax_with(py_call(py_import("jax._src.config"), "enable_x64", "(O)", py_boolean(true)))
          : NULL;
  py_object *operands = py_list(), *avals = py_get(program->jaxpr, "in_avals");
  PY_EACH (value, kept_arguments(call)) {
    py_append(operands, stand_in_for(call, value_index, value, py_at(avals, value_index)));
  }
  give_results(region, interpret(state, program->jaxpr, operands));
  jax_end_with(wide);
}

enum agent_replay_end jax_replay(const struct agent_op *region, struct text *why) {
  const struct program *program = ((const struct call *)region->context)->program;
  uint64_t bytes = 0;
  for (uint32_t i = 0; i < program->input_count; i++)
    bytes += program->inputs[i].bytes;
  if (!agent_replay_reserve(bytes)) {
    text_add(why, "a copy of its arguments does not fit in TFC_REPLAY_SIZE");
    return AGENT_REPLAY_REFUSED;
  }
  char error[512];
  struct text text = TEXT_OVER(error);
  int gil = py.PyGILState_Ensure();
  size_t mark = jax_enter();
  run(region);
  bool has_failed = py_catch(&text);
  jax_leave(mark);
  py.PyGILState_Release(gil);
  agent_replay_release(bytes);
  if (has_failed && !starts_with(error, "Exception: "))
    text_add(why, "JAX raised ");
  if (has_failed)
    text_add(why, error + (starts_with(error, "Exception: ") ? strlen("Exception: ") : 0));
  else if (program->spans_processes)
    text_add(why, inexact);
  return has_failed                 ? AGENT_REPLAY_REFUSED
         : program->spans_processes ? AGENT_REPLAY_INEXACT
                                    : AGENT_REPLAY_EXACT;
}
