#include "hooks/kit/calls.h"

#include "agent/api/events.h"
#include "hooks/kit/exclusion.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static AGENT_THREAD_LOCAL struct {
  py_object **all;
  size_t count, capacity;
} temporaries;

size_t py_mark(void) {
  return temporaries.count;
}

void py_unwind(size_t mark) {
  while (temporaries.count > mark)
    py.Py_DecRef(temporaries.all[--temporaries.count]);
  if (mark)
    return;
  free(temporaries.all);
  temporaries.all = NULL;
  temporaries.capacity = 0;
}

py_object *py_temporary(py_object *object) {
  if (object && temporaries.count == temporaries.capacity) {
    size_t capacity = 2 * temporaries.capacity + 64;
    py_object **all = agent_needs(realloc(temporaries.all, capacity * sizeof(py_object *)));
    if (!all)
      return object; /* it leaks */
    temporaries.all = all;
    temporaries.capacity = capacity;
  }
  if (object)
    temporaries.all[temporaries.count++] = object;
  return object;
}

py_object *py_keep(py_object *object) {
  py.Py_IncRef(object);
  return object;
}

static bool is_usable(const py_object *object) {
  return object && !py.PyErr_Occurred();
}

static bool has_value(const py_object *object) {
  return is_usable(object) && object != py.none;
}

py_object *py_import(const char *module) {
  if (py.PyErr_Occurred())
    return NULL;
  py_object *loaded = py.PyDict_GetItemString(py.PyImport_GetModuleDict(), module);
  return py_temporary(loaded ? py_keep(loaded) : py.PyImport_ImportModule(module));
}

py_object *py_get(py_object *object, const char *path) {
  while (*path && is_usable(object)) {
    size_t length = strcspn(path, ".");
    py_object *name = py_name(path, length);
    object = name ? py_temporary(py.PyObject_GetAttr(object, name)) : NULL;
    path += length + (path[length] == '.');
  }
  return is_usable(object) ? object : NULL;
}

void py_set(py_object *object, const char *name, py_object *value) {
  if (is_usable(object) && value)
    py.PyObject_SetAttrString(object, name, value);
}

py_object *py_apply(py_object *function, py_object *arguments, py_object *keywords) {
  if (!is_usable(function) || !arguments)
    return NULL;
  return py_temporary(py.PyObject_Call(function, arguments, keywords));
}

static py_object *build(const char *format, va_list values) {
  return py.PyErr_Occurred() ? NULL : py_temporary(py.Py_VaBuildValue(format, values));
}

py_object *py_call(py_object *object, const char *path, const char *format, ...) {
  va_list values;
  va_start(values, format);
  py_object *arguments = build(format, values);
  va_end(values);
  return py_apply(py_get(object, path), arguments, NULL);
}

py_object *py_build(const char *format, ...) {
  va_list values;
  va_start(values, format);
  py_object *object = build(format, values);
  va_end(values);
  return object;
}

py_object *py_boolean(bool value) {
  return py_temporary(py.PyBool_FromLong(value));
}

py_object *py_tuple(py_object *iterable) {
  return has_value(iterable) ? py_temporary(py.PySequence_Tuple(iterable)) : NULL;
}

py_object *py_tail(py_object *tuple, ssize_t first) {
  return is_usable(tuple) ? py_temporary(py.PyTuple_GetSlice(tuple, first, SSIZE_MAX)) : NULL;
}

py_object *py_list(void) {
  return py_build("[]");
}

void py_append(py_object *list, py_object *item) {
  if (is_usable(list) && item)
    py.PyList_Append(list, item);
}

void py_extend(py_object *list, py_object *items) {
  for (ssize_t i = 0; py_at(items, i); i++)
    py_append(list, py_at(items, i));
}

py_object *py_at(py_object *sequence, ssize_t index) {
  if (index < 0 || !py_is(sequence, PY_LIST))
    return index < 0 ? NULL : py_item(sequence, index);
  return index < py.PyList_Size(sequence) ? py.PyList_GetItem(sequence, index) : NULL;
}

py_object *py_slice(py_object *sequence, ssize_t start, ssize_t end) {
  py_object *list = py_list();
  for (ssize_t i = start; i < end && py_at(sequence, i); i++)
    py_append(list, py_at(sequence, i));
  return list;
}

bool py_equal(py_object *a, py_object *b) {
  enum { EQUAL = 2 };
  return is_usable(a) && b && py.PyObject_RichCompareBool(a, b, EQUAL) > 0;
}

void py_store(py_object *container, py_object *key, py_object *value) {
  if (is_usable(container) && key && value)
    py.PyObject_SetItem(container, key, value);
}

py_object *py_call_with(py_object *object, const char *path, const char *format, ...) {
  va_list values;
  va_start(values, format);
  py_object *pair = build(format, values);
  va_end(values);
  return py_apply(py_get(object, path), py_item(pair, 0), py_item(pair, 1));
}

py_object *py_lookup(py_object *container, py_object *key) {
  return is_usable(container) && key ? py_temporary(py.PyObject_GetItem(container, key)) : NULL;
}

py_object *py_optional(py_object *object, const char *name) {
  if (!is_usable(object))
    return NULL;
  py_object *value = py_get(object, name);
  if (!value && py.PyErr_ExceptionMatches(*py.attribute_error))
    py.PyErr_Clear();
  return value;
}

py_object *py_closure(struct py_method *method, void *context) {
  py_object *self =
      py.PyErr_Occurred() ? NULL : py_temporary(py.PyCapsule_New(context, NULL, NULL));
  return self ? py_temporary(py_function(method, self)) : NULL;
}

void *py_closure_context(py_object *self) {
  return py.PyCapsule_GetPointer(self, NULL);
}

ssize_t py_length(py_object *object) {
  ssize_t length = has_value(object) ? py.PyObject_Size(object) : 0;
  return length > 0 ? length : 0;
}

bool py_is_true(py_object *object) {
  return has_value(object) && py.PyObject_IsTrue(object) > 0;
}

long py_integer(py_object *object) {
  return has_value(object) ? py.PyLong_AsLong(object) : 0;
}

const char *py_text(py_object *object) {
  const char *text = has_value(object) ? py_string(py_temporary(py.PyObject_Str(object))) : NULL;
  return text ? text : "";
}

bool py_catch(struct text *text) {
  py_object *type, *value, *traceback;
  py.PyErr_Fetch(&type, &value, &traceback);
  if (!type)
    return false;
  py_temporary(traceback);
  const char *message = py_text(py_temporary(value));
  text_addf(text, "%s: %.*s", py_text(py_get(py_temporary(type), "__name__")),
            (int)strcspn(message, "\n"), message);
  py.PyErr_Clear();
  return true;
}

bool py_forgive(void) {
  if (!py.PyErr_Occurred())
    return false;
  if (py.PyErr_ExceptionMatches(*py.exception))
    py.PyErr_Clear();
  return true;
}
