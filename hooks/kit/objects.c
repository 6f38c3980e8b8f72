#include "hooks/kit/objects.h"

py_object *py_item(py_object *tuple, ssize_t index) {
  bool present = py_is(tuple, PY_TUPLE) && index < py.PyTuple_Size(tuple);
  return present ? py.PyTuple_GetItem(tuple, index) : NULL;
}

const char *py_string(py_object *object) {
  if (!py_is(object, PY_STR) || py.PyErr_Occurred())
    return NULL;
  const char *string = py.PyUnicode_AsUTF8(object);
  if (!string)
    py.PyErr_Clear();
  return string;
}

py_object *py_attribute(py_object *object, const char *name) {
  if (!object || py.PyErr_Occurred())
    return NULL;
  py_object *value = py.PyObject_GetAttrString(object, name);
  if (!value && py.PyErr_ExceptionMatches(*py.attribute_error))
    py.PyErr_Clear();
  return value;
}

py_object *py_own_attribute(py_object *object, const char *name) {
  py_object *members = object ? py.PyObject_GenericGetDict(object, NULL) : NULL;
  if (!members) {
    py.PyErr_Clear();
    return NULL;
  }
  py_object *value = py.PyDict_GetItemString(members, name);
  py.Py_DecRef(members);
  return value;
}

py_object *py_global(const char *module, const char *name) {
  return py_own_attribute(py.PyDict_GetItemString(py.PyImport_GetModuleDict(), module), name);
}
