#include "hooks/torch/guard/state.h"

#include "hooks/torch/compile/inputs.h"
#include "hooks/torch/tensors.h"

enum { ON_CPU, ON_GPU, OF_PYTHON, OF_NUMPY, GENERATORS };
static const char *const devices[] = {AUTOCAST_DEVICES};

/* ---- Generators ---- */

/* NULL for one that is not in use. */
static py_object *generator_of(int which, int32_t gpu) {
  if (which == ON_CPU)
    return py_global("torch", "default_generator");
  if (which == ON_GPU)
    return gpu < 0 ? NULL : py_item(py_global("torch.cuda", "default_generators"), gpu);
  return which == OF_PYTHON ? py_global("random", "_inst")
                            : py_global("numpy.random.mtrand", "_rand");
}

static py_object *state_of(int which, int32_t gpu) {
  py_object *generator = generator_of(which, gpu);
  return generator ? py_call(generator, which == OF_PYTHON ? "getstate" : "get_state", "()")
                   : py.none;
}

py_object *state_of_generators(unsigned generators, int32_t gpu) {
  py_object *states[GENERATORS];
  for (int which = 0; which < GENERATORS; which++)
    states[which] = generators >> which & 1 ? state_of(which, gpu) : py.none;
  return py_build("(OOOO)", states[0], states[1], states[2], states[3]);
}

void state_restore_generators(py_object *states, int32_t gpu) {
  PY_EACH (state, states)
    if (state != py.none)
      py_call(generator_of((int)state_index, gpu),
              state_index == OF_PYTHON ? "setstate" : "set_state", "(O)", state);
}

static bool are_equal(int which, py_object *a, py_object *b) {
  if (which == ON_CPU || which == ON_GPU)
    return py_is_true(py_call(a, "equal", "(O)", b));
  py_object *pickle = py_import("pickle");
  return py_is_true(py_call(py_call(pickle, "dumps", "(O)", a), "__eq__", "(O)",
                            py_call(pickle, "dumps", "(O)", b)));
}

unsigned state_moved_generators(py_object *states, int32_t gpu) {
  unsigned moved = 0;
  PY_EACH (state, states)
    if (state != py.none && !are_equal((int)state_index, state, state_of((int)state_index, gpu)))
      moved |= 1U << state_index;
  return moved;
}

/* ---- Attributes ---- */

static void add_dicts(py_object *module, void *list) {
  py_object *dicts[] = {py_temporary(py.PyObject_GenericGetDict(module, NULL)),
                        py_own_attribute(module, "_buffers")};
  for (size_t i = 0; i < ARRAY_LENGTH(dicts); i++) {
    py_object *pair =
        py_is(dicts[i], PY_DICT) ? py_build("(ON)", dicts[i], py.PyDict_Copy(dicts[i])) : NULL;
    if (pair)
      py.PyList_Append(list, pair);
  }
}

py_object *state_of_attributes(py_object *module) {
  py_object *list = py_build("[]");
  if (list)
    model_each_module(module, add_dicts, list);
  return list;
}

/* Another thread may be using the module, so no dict is ever empty on the way. */
void state_restore_attributes(py_object *attributes) {
  PY_EACH (pair, attributes) {
    size_t mark = py_mark();
    py_object *dict = py_item(pair, 0), *copy = py_item(pair, 1);
    py_call(dict, "update", "(O)", copy);
    PY_EACH (key, py_length(dict) > py_length(copy) ? dict : NULL)
      if (!py_is_true(py_call(copy, "__contains__", "(O)", key)))
        py_call(dict, "pop", "(O)", key);
    py_unwind(mark);
  }
}

/* The pairs of buffers are the odd ones. */
static void copy_buffers(struct torch_thread *thread, py_object *attributes) {
  py_object *key, *buffer;
  PY_EACH (pair, attributes)
    for (ssize_t i = 0; pair_index % 2 && py.PyDict_Next(py_item(pair, 1), &i, &key, &buffer);)
      if (tensor_of_object(buffer) && (buffer = inputs_stand_in(thread, buffer)))
        py.PyObject_SetItem(py_item(pair, 1), key, buffer);
}

/* ---- Modes ---- */

static py_object *call_binding(const char *name, const char *device) {
  return py_apply(py_global("torch._C", name), py_build(device ? "(s)" : "()", device), NULL);
}

void state_keep(struct torch_thread *thread, struct model_call *call) {
  const struct model *model = call->model;
  if ((call->generators = model->generators))
    call->generator_states = py_keep(state_of_generators(model->generators, call->gpu));
  if (model->sets_attributes || model->writes_buffers)
    call->attributes = py_keep(state_of_attributes(call->module));
  if (model->writes_buffers)
    copy_buffers(thread, call->attributes);
  for (size_t i = 0; i < ARRAY_LENGTH(devices) - (call->gpu < 0); i++)
    if (py_is_true(call_binding("is_autocast_enabled", devices[i])))
      call->autocast_types[i] = py_keep(call_binding("get_autocast_dtype", devices[i]));
  if (py_integer(call_binding("_len_torch_function_stack", NULL)))
    call->modes =
        py_keep(py_call(py_import("torch.overrides"), "_get_current_function_mode_stack", "()"));
}

static void set_autocast(size_t device, py_object *is_on, py_object *type) {
  py_object *bindings = py_import("torch._C");
  if (type)
    py_call(bindings, "set_autocast_dtype", "(sO)", devices[device], type);
  py_call(bindings, "set_autocast_enabled", "(sO)", devices[device], is_on);
}

/* Autocast's cache would hand the replay casts that belong to the real graph. And a GPU's own
 * autograd thread may be the one that runs the replay. */
struct outer_modes state_enter_modes(const struct model_call *call, bool has_gradients) {
  py_object *bindings = py_import("torch._C");
  struct outer_modes outer = {.cache_was_on = call_binding("is_autocast_cache_enabled", NULL),
                              .grad_was_on = py_boolean(torch.grad_mode_enabled()),
                              .threads_were_on = call_binding("_is_multithreading_enabled", NULL)};
  for (size_t i = 0; i < ARRAY_LENGTH(devices); i++) {
    outer.autocast_was_on[i] = call_binding("is_autocast_enabled", devices[i]);
    outer.autocast_types[i] = call_binding("get_autocast_dtype", devices[i]);
    set_autocast(i, py_boolean(call->autocast_types[i]), call->autocast_types[i]);
  }
  py_call(bindings, "set_autocast_cache_enabled", "(O)", py_boolean(false));
  py_call(bindings, "_set_grad_enabled", "(O)", py_boolean(has_gradients));
  py_call(bindings, "_set_multithreading_enabled", "(O)", py_boolean(false));
  PY_EACH (mode, py_integer(call_binding("_len_torch_function_stack", NULL)) ? NULL : call->modes)
    outer.pushed_modes += py_call(bindings, "_push_on_torch_function_stack", "(O)", mode) != NULL;
  return outer;
}

void state_switch_autocast_off(void) {
  for (size_t i = 0; i < ARRAY_LENGTH(devices); i++)
    set_autocast(i, py_boolean(false), NULL);
}

void state_leave_modes(struct outer_modes outer) {
  py_object *bindings = py_import("torch._C");
  while (outer.pushed_modes--)
    call_binding("_pop_torch_function_stack", NULL);
  for (size_t i = 0; i < ARRAY_LENGTH(devices); i++)
    set_autocast(i, outer.autocast_was_on[i], outer.autocast_types[i]);
  py_call(bindings, "set_autocast_cache_enabled", "(O)", outer.cache_was_on);
  py_call(bindings, "_set_grad_enabled", "(O)", outer.grad_was_on);
  py_call(bindings, "_set_multithreading_enabled", "(O)", outer.threads_were_on);
}
