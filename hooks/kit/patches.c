#include "hooks/kit/patches.h"
#include "hooks/kit/exclusion.h"

py_object *patch_wrap(struct patch *patch, py_object *original) {
  py.Py_IncRef(original);
  patch->original = original;
  patch->method = (struct py_method){.name = patch->name,
                                     .call = (void *)patch->wrapper,
                                     .flags = PY_METHOD_VARARGS | PY_METHOD_KEYWORDS};
  return py_function(&patch->method, NULL);
}

static py_object *owner_of(const struct patch *patch) {
  py_object *module = py.PyDict_GetItemString(py.PyImport_GetModuleDict(), patch->module);
  if (patch->class_name)
    return py_own_attribute(module, patch->class_name);
  return py_own_attribute(module, patch->name) ? module : NULL;
}

void patch_remove(struct patch *patch) {
  py_object *owner = patch->is_in_place ? owner_of(patch) : NULL;
  if (owner && py.PyObject_SetAttrString(owner, patch->name, patch->original) == 0)
    patch->is_in_place = false;
  py.PyErr_Clear();
}

bool patch_apply(struct patch *patch) {
  if (patch->is_in_place)
    return true;
  py_object *owner = owner_of(patch);
  py_object *original = py_attribute(owner, patch->name);
  py_object *function = original ? patch_wrap(patch, original) : NULL;
  py_object *method = function && patch->class_name ? py.PyInstanceMethod_New(function) : NULL;
  if (patch->class_name ? method : function)
    py.PyObject_SetAttrString(owner, patch->name, method ? method : function);
  py.Py_DecRef(method);
  py.Py_DecRef(function);
  py.Py_DecRef(original);
  py.PyErr_Clear();
  return patch->is_in_place = patch->original != NULL;
}

py_object *patch_call(const struct patch *patch, py_object *arguments, py_object *keywords) {
  if (py.PyErr_Occurred())
    return NULL;
  return py_call_admitting_others(patch->original, arguments, keywords);
}
