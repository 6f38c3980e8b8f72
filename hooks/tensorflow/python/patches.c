#include "hooks/tensorflow/python/patches.h"

#include "common/base/kinds.h"

#include <dlfcn.h>

enum { PY_METHOD_KEYWORDS = 2 };
enum type_flag {
  IS_INT = 1 << 24,
  IS_LIST = 1 << 25,
  IS_TUPLE = 1 << 26,
  IS_STR = 1 << 28,
  IS_DICT = 1 << 29
};

struct more_python_api py_more;

bool py_more_bind(void) {
#define BINDING(result, name, parameters) {#name, &py_more.name},
  static const struct symbol_binding bindings[] = {
      {"_Py_NoneStruct", &py_more.none},
      {"PyExc_AttributeError", &py_more.attribute_error},
      MORE_PYTHON_FUNCTIONS(BINDING)};
  static bool bound;
  if (!bound)
    bound = python_api_bind() && !bind_symbols(RTLD_DEFAULT, bindings, ARRAY_LENGTH(bindings));
  return bound;
}

static bool has_type(const py_object *object, enum type_flag flag) {
  return object && py.PyType_GetFlags(object->type) & flag;
}

bool py_is_int(const py_object *object) {
  return has_type(object, IS_INT);
}

bool py_is_string(const py_object *object) {
  return has_type(object, IS_STR);
}

bool py_is_list(const py_object *object) {
  return has_type(object, IS_LIST);
}

bool py_is_dict(const py_object *object) {
  return has_type(object, IS_DICT);
}

py_object *py_item(py_object *tuple, ssize_t index) {
  bool present = has_type(tuple, IS_TUPLE) && index < py.PyTuple_Size(tuple);
  return present ? py.PyTuple_GetItem(tuple, index) : NULL;
}

py_object *py_attribute(py_object *object, const char *name) {
  if (!object || py_more.PyErr_Occurred())
    return NULL;
  py_object *value = py.PyObject_GetAttrString(object, name);
  if (!value && py_more.PyErr_ExceptionMatches(*py_more.attribute_error))
    py.PyErr_Clear();
  return value;
}

const char *py_string(py_object *object) {
  if (!has_type(object, IS_STR) || py_more.PyErr_Occurred())
    return NULL;
  const char *string = py.PyUnicode_AsUTF8(object);
  if (!string)
    py.PyErr_Clear();
  return string;
}

py_object *patch_wrap(struct patch *patch, py_object *original) {
  py.Py_IncRef(original);
  patch->original = original;
  patch->method = (struct py_method){.name = patch->name,
                                     .call = (void *)patch->wrapper,
                                     .flags = PY_METHOD_VARARGS | PY_METHOD_KEYWORDS};
  return py.PyCFunction_NewEx(&patch->method, NULL, NULL);
}

/* Borrowed. It reads the module's dictionary, since getattr may run a lazy loader. */
static py_object *global_of(py_object *module, const char *name) {
  py_object *globals = module ? py.PyObject_GenericGetDict(module, NULL) : NULL;
  py_object *value = globals ? py.PyDict_GetItemString(globals, name) : NULL;
  py.Py_DecRef(globals);
  return value;
}

bool patch_apply(struct patch *patch) {
  if (patch->original)
    return true;
  py_object *owner = py.PyDict_GetItemString(py.PyImport_GetModuleDict(), patch->module);
  if (patch->class_name)
    owner = global_of(owner, patch->class_name);
  else if (!global_of(owner, patch->name))
    owner = NULL;
  py_object *original = py_attribute(owner, patch->name);
  py_object *function = original ? patch_wrap(patch, original) : NULL;
  py_object *method = function && patch->class_name ? py_more.PyInstanceMethod_New(function) : NULL;
  if (patch->class_name ? method : function)
    py_more.PyObject_SetAttrString(owner, patch->name, method ? method : function);
  py.Py_DecRef(method);
  py.Py_DecRef(function);
  py.Py_DecRef(original);
  py.PyErr_Clear();
  return patch->original != NULL;
}

py_object *patch_call(const struct patch *patch, py_object *arguments, py_object *keywords) {
  if (py_more.PyErr_Occurred())
    return NULL;
  return py_more.PyObject_Call(patch->original, arguments, keywords);
}
