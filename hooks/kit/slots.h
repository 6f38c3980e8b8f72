/* The function pointers through which CPython calls objects and types. A hook that swaps one leaves
 * the object with its type, identity and attributes. All of this needs the GIL. */
#ifndef HOOKS_KIT_SLOTS_H
#define HOOKS_KIT_SLOTS_H

#include "hooks/kit/objects.h"

/* Words of a PyTypeObject, counted from the end of its head. */
enum type_slot {
  TYPE_DEALLOC = 4,
  TYPE_VECTORCALL_OFFSET = 5,
  TYPE_REPR = 9,
  TYPE_NUMBER_METHODS = 10,
  TYPE_MAPPING_METHODS = 12,
  TYPE_STR = 15,
  TYPE_BUFFER_METHODS = 18,
};

typedef py_object *py_vectorcall(py_object *callable, py_object *const *arguments, size_t count,
                                 py_object *keyword_names);

static inline size_t vectorcall_count(size_t count) {
  return count & (SIZE_MAX >> 1);
}

static inline void **type_slot(const py_object *type, enum type_slot slot) {
  return (void **)py_body(type) + slot;
}

/* NULL if objects of its type have none. */
static inline py_vectorcall **vectorcall_slot(const py_object *object) {
  ssize_t offset = object ? *(ssize_t *)type_slot(py_type(object), TYPE_VECTORCALL_OFFSET) : 0;
  return offset > 0 ? (py_vectorcall **)((char *)object + offset) : NULL;
}

/* The definition behind a built-in function or a method of a built-in type, or NULL. */
static inline struct py_method *method_definition(const py_object *object) {
  enum { WORDS_OF_DESCRIPTOR = 3 };
  struct py_method **words = object ? py_body(object) : NULL;
  return !object                              ? NULL
         : py_type(object) == py.builtin_type ? words[0]
         : py_type(object) == py.method_type  ? words[WORDS_OF_DESCRIPTOR]
                                              : NULL;
}

#endif
