#include "hooks/torch/compile/nodes.h"

#include <string.h>

bool fx_is(py_object *node, const char *kind) {
  return !strcmp(py_text(py_get(node, "op")), kind);
}

const char *fx_name(py_object *node) {
  py_object *target = py_get(node, "target");
  if (py_is(target, PY_STR))
    return py_text(target);
  py_object *packet = py_temporary(py_attribute(target, "_overloadpacket"));
  return py_text(py_temporary(py_attribute(packet ? packet : target, "__name__")));
}

py_object *fx_meta(py_object *node, const char *key) {
  py_object *value = py_call(node, "meta.get", "(s)", key);
  return value == py.none ? NULL : value;
}

bool is_among(const char *word, const char *list) {
  size_t length = strlen(word);
  for (const char *at = list; length && (at = strstr(at, word)); at += length)
    if ((at == list || at[-1] == ' ') && (!at[length] || at[length] == ' '))
      return true;
  return false;
}
