/* Wraps a few of a framework's Python functions in C functions, which add no frame and
 * run no bytecode of their own. All of this needs the GIL. */
#ifndef HOOKS_KIT_PATCHES_H
#define HOOKS_KIT_PATCHES_H

#include "hooks/kit/objects.h"

typedef py_object *patch_wrapper(py_object *unused, py_object *arguments, py_object *keywords);

struct patch {
  const char *module, *class_name, *name; /* `class_name` is NULL for a plain function */
  patch_wrapper *wrapper;
  py_object *original;
  struct py_method method;
  bool is_in_place;
};

/* Does nothing until the module has defined the function. Returns whether the patch is in place. */
bool patch_apply(struct patch *patch);
/* Puts the original back. A call of the wrapper that is under way still works. */
void patch_remove(struct patch *patch);
/* A new reference to the wrapper, for a function that is handed over rather than looked up. */
py_object *patch_wrap(struct patch *patch, py_object *original);
/* Calls the original, unless the wrapper has met an exception, such as a Ctrl-C, on its way. */
py_object *patch_call(const struct patch *patch, py_object *arguments, py_object *keywords);

#endif
