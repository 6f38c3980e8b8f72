/* Functions of PyTorch's Python half whose frames say what an op is for. */
#ifndef HOOKS_TORCH_LANDMARKS_H
#define HOOKS_TORCH_LANDMARKS_H

#include "hooks/kit/frames.h"

enum landmark {
  LANDMARK_MODULE_CALL,    /* its first variable is the module */
  LANDMARK_LOAD_STATE,     /* gives a module's state a first value */
  LANDMARK_SEED_BACKWARD,  /* calls ones_like(loss) */
  LANDMARK_SCALE_LOSS,     /* multiplies the loss by the loss scale */
  LANDMARK_OPTIMIZER_STEP, /* its variables start with `args` and `kwargs` */
  LANDMARK_TENSOR_TYPE,    /* not code, but the base of all tensor classes */
  LANDMARK_COUNT,
};

/* Looks in the modules imported so far. Needs the GIL. Returns true once all are found. */
bool landmarks_find(void);
/* Tells the agent what goes unwatched for want of a landmark. */
void landmarks_report_missing(void);

/* NULL if it was not found. */
py_object *landmark(enum landmark which);
/* Finds the calling thread's innermost frame that runs the landmark. */
bool landmark_frame(enum landmark which, struct python_frame *frame);
bool landmark_is_running(enum landmark which);

/* A global of a module that has been imported, or is being; borrowed, or NULL. Needs the GIL. */
py_object *imported_global(const char *module, const char *name);
/* An entry of an object's own __dict__; borrowed, or NULL. Runs no Python code. Needs the GIL. */
py_object *own_attribute(py_object *object, const char *name);

enum type_flag { TYPE_IS_LIST = 25, TYPE_IS_TUPLE = 26, TYPE_IS_STR = 28, TYPE_IS_DICT = 29 };

/* False for NULL. */
static inline bool object_is(const py_object *object, enum type_flag flag) {
  return object && py.PyType_GetFlags(object->type) >> flag & 1;
}

static inline const char *class_name(const py_object *object) {
  const struct {
    py_object head;
    ssize_t size;
    const char *name;
  } *type = (const void *)object->type;
  return type->name;
}

#endif
