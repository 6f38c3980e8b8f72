/* What the nodes of an fx.Graph say of themselves. All of this needs the GIL. */
#ifndef HOOKS_TORCH_COMPILE_NODES_H
#define HOOKS_TORCH_COMPILE_NODES_H

#include "hooks/kit/calls.h"

/* "placeholder", "get_attr", "call_function", "call_method", "call_module" or "output". */
bool fx_is(py_object *node, const char *kind);
/* Of the function or method that it calls, without an overload's name. */
const char *fx_name(py_object *node);
/* NULL if it has no such entry. */
py_object *fx_meta(py_object *node, const char *key);
/* Whether `word` is among the words of a list that spaces divide. */
bool is_among(const char *word, const char *list);

#endif
