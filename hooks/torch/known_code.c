#include "hooks/torch/known_code.h"

#include "agent/api/events.h"

#include <stdatomic.h>

enum sought { ITSELF, ITS_CODE, ITS_INNER_CODE };

static const struct location {
  const char *module, *global, *member;
  enum sought sought;
  const char *needed_for;
} locations[KNOWN_CODE_COUNT] = {
    [KNOWN_CODE_MODULE_CALL] = {"torch.nn.modules.module", "Module", "_wrapped_call_impl", ITS_CODE,
                                "PyTorch module paths"},
    [KNOWN_CODE_LOAD_STATE] = {"torch.nn.modules.module", "Module", "_load_from_state_dict",
                               ITS_CODE, "PyTorch's load_state_dict"},
    [KNOWN_CODE_LOAD_FILE] = {"torch.serialization", "load", NULL, ITS_CODE,
                              "mapped PyTorch checkpoints"},
    [KNOWN_CODE_SEED_BACKWARD] = {"torch.autograd", "_make_grads", NULL, ITS_CODE,
                                  "PyTorch losses"},
    [KNOWN_CODE_JACOBIAN] = {"torch.autograd.functional", "_autograd_grad", NULL, ITS_CODE,
                             "PyTorch Jacobians"},
    [KNOWN_CODE_SCALE_LOSS] = {"torch.amp.grad_scaler", "GradScaler", "scale", ITS_CODE,
                               "PyTorch loss scaling"},
    [KNOWN_CODE_OPTIMIZER_STEP] = {"torch.optim.optimizer", "Optimizer", "profile_hook_step",
                                   ITS_INNER_CODE, "PyTorch optimizer state"},
    [KNOWN_CODE_WORKER_LOOP] = {"torch.utils.data._utils.worker", "_worker_loop", NULL, ITS_CODE,
                                "the batches of DataLoader workers"},
    [KNOWN_CODE_CHECK_ARGUMENTS] = {"torch.distributions.distribution", "Distribution", "__init__",
                                    ITS_CODE, "the errors of torch.distributions"},
    [KNOWN_CODE_CHECK_SAMPLE] = {"torch.distributions.distribution", "Distribution",
                                 "_validate_sample", ITS_CODE, "the errors of torch.distributions"},
    [KNOWN_CODE_TENSOR_TYPE] = {"torch._C", "TensorBase", NULL, ITSELF, "PyTorch parameter names"},
};

/* Each holds a reference for good, so that no other object gets its address. */
static _Atomic(py_object *) found[KNOWN_CODE_COUNT];

/* Gives up the reference to `owner`. */
static py_object *step_to(py_object *owner, const char *name) {
  py_object *value = owner ? py.PyObject_GetAttrString(owner, name) : NULL;
  py.Py_DecRef(owner);
  return value;
}

static py_object *step_to_inner_code(py_object *code) {
  py_object *code_type = py_type(code), *constants = step_to(code, "co_consts"), *inner = NULL;
  for (ssize_t i = 0; constants && i < py.PyTuple_Size(constants); i++)
    if (py_type(py.PyTuple_GetItem(constants, i)) == code_type)
      inner = py.PyTuple_GetItem(constants, i);
  py.Py_IncRef(inner);
  py.Py_DecRef(constants);
  return inner;
}

static py_object *look_in(const struct location *location) {
  py_object *object = py_global(location->module, location->global);
  py.Py_IncRef(object);
  if (location->member)
    object = step_to(object, location->member);
  if (location->sought != ITSELF)
    object = step_to(object, "__code__");
  if (object && location->sought == ITS_INNER_CODE)
    object = step_to_inner_code(object);
  py.PyErr_Clear();
  return object;
}

bool known_code_find(void) {
  bool complete = true;
  for (int i = 0; i < KNOWN_CODE_COUNT; i++) {
    if (!known_code(i))
      found[i] = look_in(&locations[i]);
    complete &= known_code(i) != NULL;
  }
  return complete;
}

void known_code_report_missing(void) {
  for (int i = 0; i < KNOWN_CODE_COUNT; i++)
    if (!found[i])
      agent_blind(locations[i].needed_for,
                  "this release has moved a function that tfc looks for: update tfc");
}

py_object *known_code(enum known_code which) {
  return atomic_load_explicit(&found[which], memory_order_relaxed);
}

bool known_code_frame(enum known_code which, struct python_frame *frame) {
  return python_innermost_frame(frame) && python_seek_frame(frame, known_code(which));
}

bool known_code_is_running(enum known_code which) {
  struct python_frame frame;
  return known_code_frame(which, &frame);
}

bool known_code_is_validating(void) {
  enum { MOST_NESTED_CONSTRAINTS = 4 };
  struct python_frame frame;
  bool more = python_innermost_frame(&frame);
  for (int depth = 0; more && depth < MOST_NESTED_CONSTRAINTS; depth++)
    if ((more = python_outer_frame(&frame)) &&
        (frame.code == known_code(KNOWN_CODE_CHECK_ARGUMENTS) ||
         frame.code == known_code(KNOWN_CODE_CHECK_SAMPLE)))
      return true;
  return false;
}
