#include "hooks/torch/compile/generators.h"

py_object *generators_all(void) {
  py_object *package = py_import("torch");
  py_object *all = py_build("[O]", py_get(package, "default_generator"));
  py_call(all, "extend", "(O)", py_get(package, "cuda.default_generators"));
  return py_tuple(all);
}

py_object *generators_states(py_object *generators) {
  py_object *states = py_build("[]");
  PY_EACH (generator, generators)
    py_call(states, "append", "(O)", py_call(generator, "get_state", "()"));
  return py_tuple(states);
}

void generators_restore(py_object *generators, py_object *states) {
  PY_EACH (generator, generators)
    py_call(generator, "set_state", "(O)", py_item(states, generator_index));
}

py_object *generators_moved_since(py_object *generators, py_object *states) {
  py_object *moved = py_build("[]");
  PY_EACH (generator, generators) {
    py_object *now = py_call(generator, "get_state", "()");
    if (!py_is_true(py_call(now, "equal", "(O)", py_item(states, generator_index))))
      py_call(moved, "append", "(O)", generator);
  }
  return moved;
}
