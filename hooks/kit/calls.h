/* Runs Python code without counting references. Each result is a temporary, which lives until the
 * py_unwind() of an earlier py_mark(). Each function takes NULL, and does nothing while an
 * exception is set, so a series of calls needs one check at its end. All of this needs the GIL. */
#ifndef HOOKS_KIT_CALLS_H
#define HOOKS_KIT_CALLS_H

#include "common/base/text.h"
#include "hooks/kit/objects.h"

size_t py_mark(void);
void py_unwind(size_t mark);
/* Makes a temporary of a new reference. */
py_object *py_temporary(py_object *object);
/* The opposite: a new reference. */
py_object *py_keep(py_object *object);

py_object *py_import(const char *module);
/* `path` is attributes joined by dots, or "" for the object itself. */
py_object *py_get(py_object *object, const char *path);
void py_set(py_object *object, const char *name, py_object *value);
/* `format` is for Py_BuildValue, and must make a tuple, as "()" and "(Oi)" do. */
py_object *py_call(py_object *object, const char *path, const char *format, ...);
py_object *py_apply(py_object *function, py_object *arguments, py_object *keywords);
py_object *py_build(const char *format, ...);
py_object *py_boolean(bool value);
/* The items of any iterable, for py_item(). */
py_object *py_tuple(py_object *iterable);

py_object *py_tail(py_object *tuple, ssize_t first);

/* A new list, and one that is given an item. */
py_object *py_list(void);
void py_append(py_object *list, py_object *item);
void py_extend(py_object *list, py_object *items);
/* An item of a list or a tuple, borrowed; NULL past its end. */
py_object *py_at(py_object *sequence, ssize_t index);
/* A new list of the items from `start` up to `end`. */
py_object *py_slice(py_object *sequence, ssize_t start, ssize_t end);
bool py_equal(py_object *a, py_object *b);
void py_store(py_object *container, py_object *key, py_object *value);
/* Calls `path` of the object with keywords. `format` makes a pair: the arguments, and a dict. */
py_object *py_call_with(py_object *object, const char *path, const char *format, ...);
/* container[key] */
py_object *py_lookup(py_object *container, py_object *key);
/* An attribute, or NULL with no exception if there is none. */
py_object *py_optional(py_object *object, const char *name);
/* A built-in function that calls `method` with `context`, which must outlive it. */
py_object *py_closure(struct py_method *method, void *context);
void *py_closure_context(py_object *self);

/* These give 0 or "" for NULL, and for None. */
ssize_t py_length(py_object *object);
bool py_is_true(py_object *object);
long py_integer(py_object *object);
const char *py_text(py_object *object); /* as str() does */

/* Clears any exception, adds its type and first line to `text`, and returns whether there was one.
 */
bool py_catch(struct text *text);
/* Clears an ordinary exception, but not a Ctrl-C or an exit. Returns whether there was either. */
bool py_forgive(void);

/* `continue` and `return` work in this loop, and `break` does not. */
#define PY_EACH(item, iterable)                                                                    \
  for (py_object *item##_all = py_tuple(iterable); item##_all; item##_all = NULL)                  \
    for (ssize_t item##_index = 0; item##_index < py_length(item##_all); item##_index++)           \
      for (py_object * (item) = py_item(item##_all, item##_index); (item); (item) = NULL)

#endif
