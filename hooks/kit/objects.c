#include "hooks/kit/objects.h"

#include "common/base/memo.h"

#include <string.h>

bool py_is_shared(const py_object *object) {
  enum { FLAG_BITS = 2 };
  const struct {
    uintptr_t owner;
    uint32_t flags, owners_count;
    ssize_t others_count;
  } *head = (const void *)object;
  if (python_is_free_threaded())
    return head->owners_count + (head->others_count >> FLAG_BITS) > 1;
  return ((const ssize_t *)py_body(object))[-2] > 1;
}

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

/* Python's caches of attributes work only for interned names. */
py_object *py_name(const char *text, size_t length) {
  static struct memo names;
  uint64_t key = hash_bytes(text, length);
  py_object *name = (py_object *)memo_find(&names, key);
  if (name || !(name = py.PyUnicode_FromStringAndSize(text, (ssize_t)length)))
    return name;
  py.PyUnicode_InternInPlace(&name);
  memo_put_growing(&names, key, (uintptr_t)name);
  return name;
}

static py_object *item_named(py_object *dict, const char *name) {
  py_object *key = dict ? py_name(name, strlen(name)) : NULL;
  if (!key)
    py.PyErr_Clear();
  return key ? py.PyDict_GetItem(dict, key) : NULL;
}

py_object *py_own_attribute(py_object *object, const char *name) {
  py_object *members = object ? py.PyObject_GenericGetDict(object, NULL) : NULL;
  py_object *value = item_named(members, name);
  py.Py_DecRef(members);
  return value;
}

py_object *py_global(const char *module, const char *name) {
  return py_own_attribute(item_named(py.PyImport_GetModuleDict(), module), name);
}
