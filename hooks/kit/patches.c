#include "hooks/kit/patches.h"

enum { PY_METHOD_KEYWORDS = 2 };

py_object *patch_wrap(struct patch *patch, py_object *original) {
  py.Py_IncRef(original);
  patch->original = original;
  patch->method = (struct py_method){.name = patch->name,
                                     .call = (void *)patch->wrapper,
                                     .flags = PY_METHOD_VARARGS | PY_METHOD_KEYWORDS};
  return py.PyCFunction_NewEx(&patch->method, NULL, NULL);
}

bool patch_apply(struct patch *patch) {
  if (patch->original)
    return true;
  py_object *owner = py.PyDict_GetItemString(py.PyImport_GetModuleDict(), patch->module);
  if (patch->class_name)
    owner = py_own_attribute(owner, patch->class_name);
  else if (!py_own_attribute(owner, patch->name))
    owner = NULL;
  py_object *original = py_attribute(owner, patch->name);
  py_object *function = original ? patch_wrap(patch, original) : NULL;
  py_object *method = function && patch->class_name ? py.PyInstanceMethod_New(function) : NULL;
  if (patch->class_name ? method : function)
    py.PyObject_SetAttrString(owner, patch->name, method ? method : function);
  py.Py_DecRef(method);
  py.Py_DecRef(function);
  py.Py_DecRef(original);
  py.PyErr_Clear();
  return patch->original != NULL;
}

py_object *patch_call(const struct patch *patch, py_object *arguments, py_object *keywords) {
  if (py.PyErr_Occurred())
    return NULL;
  return py.PyObject_Call(patch->original, arguments, keywords);
}
