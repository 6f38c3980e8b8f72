#include "hooks/torch/landmarks.h"

#include "agent/events.h"

#include <stdatomic.h>

enum sought { ITSELF, ITS_CODE, ITS_INNER_CODE };

static const struct place {
  const char *module, *global, *member;
  enum sought sought;
  const char *needed_for;
} places[LANDMARK_COUNT] = {
    [LANDMARK_MODULE_CALL] = {"torch.nn.modules.module", "Module", "_wrapped_call_impl", ITS_CODE,
                              "PyTorch module paths"},
    [LANDMARK_LOAD_STATE] = {"torch.nn.modules.module", "Module", "_load_from_state_dict", ITS_CODE,
                             "PyTorch's load_state_dict"},
    [LANDMARK_SEED_BACKWARD] = {"torch.autograd", "_make_grads", NULL, ITS_CODE, "PyTorch losses"},
    [LANDMARK_SCALE_LOSS] = {"torch.amp.grad_scaler", "GradScaler", "scale", ITS_CODE,
                             "PyTorch loss scaling"},
    [LANDMARK_OPTIMIZER_STEP] = {"torch.optim.optimizer", "Optimizer", "profile_hook_step",
                                 ITS_INNER_CODE, "PyTorch optimizer state"},
    [LANDMARK_TENSOR_TYPE] = {"torch._C", "TensorBase", NULL, ITSELF, "PyTorch parameter names"},
};

/* Each holds a reference for good, so that no other object gets its address. */
static _Atomic(py_object *) found[LANDMARK_COUNT];

py_object *own_attribute(py_object *object, const char *name) {
  py_object *members = object ? py.PyObject_GenericGetDict(object, NULL) : NULL;
  if (!members) {
    py.PyErr_Clear();
    return NULL;
  }
  py_object *value = py.PyDict_GetItemString(members, name);
  py.Py_DecRef(members);
  return value;
}

py_object *imported_global(const char *module, const char *name) {
  return own_attribute(py.PyDict_GetItemString(py.PyImport_GetModuleDict(), module), name);
}

/* Gives up the reference to `owner`. */
static py_object *step_to(py_object *owner, const char *name) {
  py_object *value = owner ? py.PyObject_GetAttrString(owner, name) : NULL;
  py.Py_DecRef(owner);
  return value;
}

static py_object *step_to_inner_code(py_object *code) {
  py_object *code_type = code->type, *constants = step_to(code, "co_consts"), *inner = NULL;
  for (ssize_t i = 0; constants && i < py.PyTuple_Size(constants); i++)
    if (py.PyTuple_GetItem(constants, i)->type == code_type)
      inner = py.PyTuple_GetItem(constants, i);
  py.Py_IncRef(inner);
  py.Py_DecRef(constants);
  return inner;
}

static py_object *look_in(const struct place *place) {
  py_object *object = imported_global(place->module, place->global);
  py.Py_IncRef(object);
  if (place->member)
    object = step_to(object, place->member);
  if (place->sought != ITSELF)
    object = step_to(object, "__code__");
  if (object && place->sought == ITS_INNER_CODE)
    object = step_to_inner_code(object);
  py.PyErr_Clear();
  return object;
}

bool landmarks_find(void) {
  bool complete = true;
  for (int i = 0; i < LANDMARK_COUNT; i++) {
    if (!landmark(i))
      found[i] = look_in(&places[i]);
    complete &= landmark(i) != NULL;
  }
  return complete;
}

void landmarks_report_missing(void) {
  for (int i = 0; i < LANDMARK_COUNT; i++)
    if (!found[i])
      agent_unwatched(places[i].needed_for,
                      "this release has moved a function that tfc looks for: update tfc");
}

py_object *landmark(enum landmark which) {
  return atomic_load_explicit(&found[which], memory_order_relaxed);
}

bool landmark_frame(enum landmark which, struct python_frame *frame) {
  return python_innermost_frame(frame) && python_seek_frame(frame, landmark(which));
}

bool landmark_is_running(enum landmark which) {
  struct python_frame frame;
  return landmark_frame(which, &frame);
}
