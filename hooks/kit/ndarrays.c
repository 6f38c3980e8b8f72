#include "hooks/kit/ndarrays.h"

#include <string.h>

/* The start of PyArray_Descr, after its head. */
struct descriptor {
  py_object *scalar_type;
  char kind, letter, byte_order;
};

py_object *ndarray_type;
static py_object *dtype_type;

bool ndarrays_bind(void) {
  static const char *const modules[] = {"numpy._core._multiarray_umath",
                                        "numpy.core._multiarray_umath"};
  for (size_t i = 0; i < ARRAY_LENGTH(modules) && !ndarray_type; i++)
    if ((dtype_type = py_global(modules[i], "dtype")))
      ndarray_type = py_global(modules[i], "ndarray");
  return ndarray_type;
}

struct agent_view ndarray_identify(const py_object *array) {
  const py_object *owner = array;
  for (const py_object *base; is_ndarray(base = ((const struct ndarray *)py_body(owner))->base);)
    owner = base;
  const char *data = ((const struct ndarray *)py_body(array))->data;
  const char *start = ((const struct ndarray *)py_body(owner))->data;
  return (struct agent_view){.data = data,
                             .storage = {(uintptr_t)owner, 1, UINT64_MAX},
                             .offset = UINT64_MAX / 2 + (data - start)};
}

/* ml_dtypes adds these, and gives them no letters of their own. */
static enum dtype dtype_by_name(const py_object *scalar_type) {
  const char *name = *((const char *const *)py_body(scalar_type) + 1);
  name = strchr(name, '.') ? strrchr(name, '.') + 1 : name;
  for (enum dtype dtype = DTYPE_F16; dtype <= DTYPE_F8_E4M3FNUZ; dtype++)
    if (!strcmp(name, dtype_info(dtype)->name))
      return dtype;
  return DTYPE_OTHER;
}

enum dtype dtype_of_numpy(py_object *dtype) {
  static const enum dtype by_letter[128] = {
      ['e'] = DTYPE_F16,        ['f'] = DTYPE_F32,  ['d'] = DTYPE_F64, ['F'] = DTYPE_COMPLEX64,
      ['D'] = DTYPE_COMPLEX128, ['?'] = DTYPE_BOOL, ['B'] = DTYPE_U8,  ['b'] = DTYPE_I8,
      ['h'] = DTYPE_I16,        ['i'] = DTYPE_I32,  ['l'] = DTYPE_I64, ['q'] = DTYPE_I64};
  enum { FIRST_USER_TYPE = 256 };
  if (!dtype || !dtype_type || !py.PyType_IsSubtype(py_type(dtype), dtype_type))
    return DTYPE_OTHER;
  const struct descriptor *descriptor = py_body(dtype);
  int number = ((const int *)&descriptor->kind)[1];
  if (descriptor->byte_order == '>' || number < 0)
    return DTYPE_OTHER;
  return number >= FIRST_USER_TYPE ? dtype_by_name(descriptor->scalar_type)
                                   : by_letter[descriptor->letter & 127];
}

bool ndarray_view(const py_object *object, struct agent_view *view, struct axes *axes) {
  const struct ndarray *array = py_body(object);
  enum dtype dtype = dtype_of_numpy(array->dtype);
  int64_t size = dtype_info(dtype)->size;
  bool is_readable = size && array->rank <= MAX_RANK && (uintptr_t)array->data % size == 0;
  view->rank = array->rank <= MAX_RANK ? array->rank : 0;
  for (uint32_t axis = 0; axis < view->rank; axis++) {
    axes->shape[axis] = array->shape[axis];
    axes->strides[axis] = size ? array->strides[axis] / size : 0;
    is_readable &= size && array->strides[axis] % size == 0;
  }
  view->shape = axes->shape;
  view->strides = axes->strides;
  view->data = is_readable ? array->data : NULL;
  view->dtype = is_readable ? dtype : DTYPE_OTHER;
  return is_readable;
}
