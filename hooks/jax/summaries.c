#include "hooks/jax/summaries.h"

#include "common/settings/options.h"

/* `summaries` is a pair: for each device a vector, and for each result its number of shards. */

bool summaries_are_used(const struct program *program) {
  return program->is_on_accelerator || options_get()->jax_queue;
}

static py_object *worst_element(py_object *numpy, py_object *array) {
  enum dtype dtype = dtype_of_numpy(py_get(array, "dtype"));
  if (dtype_info(dtype)->parts == 2)
    array = py_call(numpy, "abs", "(O)", array);
  else if (dtype != DTYPE_F64)
    array = py_call(array, "astype", "(s)", "float32");
  py_object *most = py_call_with(numpy, "max", "((O){si})", array, "initial", 0);
  py_object *least = py_call_with(numpy, "min", "((O){si})", array, "initial", 0);
  py_object *is_low =
      py_call(numpy, "less", "(OO)", least, py_call(numpy, "negative", "(O)", most));
  /* XLA's maximum does not pass a NaN on with every back end. */
  py_object *has_nan = py_call(py_call(numpy, "isnan", "(O)", array), "any", "()");
  return py_call(numpy, "where", "(OOO)", has_nan, py_get(numpy, "nan"),
                 py_call(numpy, "where", "(OOO)", is_low, least, most));
}

static py_object *trace_summary(py_object *unused, py_object *arrays) {
  size_t mark = py_mark();
  py_object *numpy = py_import("jax.numpy"), *elements = py_list();
  (void)unused;
  PY_EACH (array, arrays) {
    py_append(elements, worst_element(numpy, array));
  }
  py_object *vector = py_keep(py_call(numpy, "stack", "(O)", elements));
  py_unwind(mark);
  return vector;
}

static py_object *summary_function(void) {
  static struct py_method method = {"tfc_check", trace_summary, PY_METHOD_VARARGS, NULL};
  static py_object *function;
  if (!function)
    function = py_keep(py_call(jax.api, "jit", "(O)", py_closure(&method, &method)));
  return function;
}

/* Each device checks its own shards, so no collective is added to the program. */
void summaries_queue(struct call *call) {
  py_object *by_device = py_list(), *counts = py_list(), *vectors = py_list();
  PY_EACH (result, call->outputs) {
    bool is_wanted = dtype_info(call->program->outputs[result_index].dtype)->parts ||
                     call->roles[result_index] == AGENT_ROLE_DROPPED_UPDATES;
    py_object *shards = is_wanted && jax_is_array(result) ? array_shards(result) : NULL;
    py_append(counts, py_build("n", py_length(shards)));
    for (ssize_t i = 0; py_at(shards, i); i++) {
      if (!py_at(by_device, i))
        py_append(by_device, py_list());
      py_append(py_at(by_device, i), py_at(shards, i));
    }
  }
  py_object *no_mesh = call->program->has_many_devices && py_optional(jax.api, "set_mesh")
                           ? jax_with(py_call(jax.api, "set_mesh", "(O)", py.none))
                           : NULL;
  PY_EACH (shards, by_device) {
    py_object *vector = py_apply(summary_function(), py_tuple(shards), NULL);
    py_call(vector, "copy_to_host_async", "()");
    py_append(vectors, vector);
  }
  jax_end_with(no_mesh);
  call->summaries = py_keep(py_build("(OO)", vectors, counts));
}

bool summaries_are_ready(const struct call *call) {
  PY_EACH (vector, py_at(call->summaries, 0)) {
    if (!py_is_true(py_call(vector, "is_ready", "()")))
      return false;
  }
  return true;
}

void summaries_add_views(const struct call *call, uint32_t result, py_object *cursors,
                         struct views *views) {
  py_object *array = py_at(call->outputs, result);
  long shard_count = py_integer(py_at(py_at(call->summaries, 1), result));
  for (long shard = 0; shard < shard_count; shard++) {
    if (!py_at(cursors, shard))
      py_append(cursors, py_call(py_call(py_at(py_at(call->summaries, 0), shard), "tolist", "()"),
                                 "__iter__", "()"));
    py_object *element =
        py_call(jax.numpy, "asarray", "(OO)", py_call(py_at(cursors, shard), "__next__", "()"),
                py_get(array, "dtype"));
    views_add_summary(views, array, shard, element, &call->program->outputs[result]);
  }
}
