#include "runtime/core/tensor.h"

#include "runtime/core/autograd.h"
#include "runtime/core/backend.h"
#include "runtime/core/labels.h"

#include <stdlib.h>
#include <string.h>

layout dense_layout(const tfc_shape *shape, int64_t offset) {
  layout dense = {.shape = *shape, .offset = offset};
  int64_t stride = 1;
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    dense.strides[axis] = stride;
    stride *= shape->dims[axis] ? shape->dims[axis] : 1;
  }
  return dense;
}

/* Takes over a reference to `block`. */
static tfc_tensor *wrap(context *cx, storage *block, tfc_dtype dtype, const layout *view) {
  tfc_tensor *x = allocate_record(cx, sizeof *x);
  if (!x) {
    storage_unref(block);
    return NULL;
  }
  x->shape = view->shape;
  memcpy(x->strides, view->strides, sizeof x->strides);
  x->offset = view->offset;
  x->storage = block;
  x->dtype = dtype;
  atomic_init(&x->references, 1);
  x->next = cx->temporaries;
  cx->temporaries = x;
  return x;
}

tfc_tensor *tensor_new(context *cx, tfc_device device, tfc_dtype dtype, const tfc_shape *shape) {
  if (!dtype_check(cx, dtype) || !shape_check(cx, shape))
    return NULL;
  storage *block = storage_new(cx, device, shape_count(shape) * dtype_size(dtype));
  layout dense = dense_layout(shape, 0);
  return block ? wrap(cx, block, dtype, &dense) : NULL;
}

tfc_tensor *tensor_view(context *cx, const tfc_tensor *base, const layout *view) {
  tfc_tensor *x = wrap(cx, storage_ref(base->storage), base->dtype, view);
  if (x)
    x->name = base->name;
  return x;
}

tfc_tensor *tensor_ref(tfc_tensor *x) {
  if (x)
    atomic_fetch_add(&x->references, 1);
  return x;
}

static void drop_into(tfc_tensor **dead, tfc_tensor *x) {
  if (x && atomic_fetch_sub(&x->references, 1) == 1) {
    x->next = *dead;
    *dead = x;
  }
}

/* A loop, since a graph can be deeper than the stack. */
void tensor_unref(tfc_tensor *x) {
  tfc_tensor *dead = NULL;
  drop_into(&dead, x);
  while (dead) {
    x = dead;
    dead = x->next;
    drop_into(&dead, x->grad);
    for (int input = 0; x->node && input < MAX_INPUTS; input++)
      drop_into(&dead, x->node->request.inputs[input]);
    storage_unref(x->storage);
    free(x->node);
    free(x);
  }
}

void tensor_set_grad(tfc_tensor *x, tfc_tensor *grad) {
  if (!x)
    return;
  tfc_tensor *old = x->grad;
  x->grad = tensor_ref(grad);
  tensor_unref(old);
}

bool tensor_is_dense(const tfc_tensor *x) {
  int64_t stride = 1;
  for (int axis = x->shape.rank - 1; axis >= 0; axis--) {
    if (x->shape.dims[axis] != 1 && x->strides[axis] != stride)
      return shape_count(&x->shape) == 0;
    stride *= x->shape.dims[axis];
  }
  return true;
}

tfc_operand tensor_describe(const tfc_tensor *x) {
  tfc_operand operand = storage_describe(x->storage);
  operand.offset_bytes = x->offset * dtype_size(x->dtype);
  operand.data = (char *)x->storage->data + operand.offset_bytes;
  operand.shape = x->shape.dims;
  operand.strides = x->strides;
  operand.name = x->name;
  operand.rank = x->shape.rank;
  operand.dtype = x->dtype;
  return operand;
}

bool tensor_begin_reading(context *cx, const tfc_tensor *x, void **stream) {
  tfc_device device = x->storage->device;
  const stream_methods *streams = backend_of(device)->streams;
  *stream = NULL;
  return !streams || (backend_check(cx, streams->begin(device.index, cx->site, stream)) &&
                      backend_check(cx, streams->claim(x->storage, false)));
}

bool tensor_announce(context *cx, tfc_event_kind kind, const tfc_tensor *x) {
  tfc_operand operand = tensor_describe(x);
  tfc_event event = {.kind = kind, .caller = cx->caller, .operand = &operand};
  if (!tensor_begin_reading(cx, x, &event.stream))
    return false;
  notify(event);
  return true;
}

bool need_dtype(context *cx, const tfc_tensor *x, tfc_dtype dtype) {
  if (!need_tensor(cx, x))
    return false;
  return x->dtype == dtype ||
         fail(cx, TFC_ERROR_DTYPE, "needs %s but got %s %s; convert it with tfc_cast",
              dtype_name(dtype), dtype_name(x->dtype), SHAPE_TEXT(x->shape));
}

bool need_float(context *cx, const tfc_tensor *x) {
  return need_dtype(cx, x, TFC_FLOAT32);
}

bool need_parameter(context *cx, const tfc_tensor *x) {
  if (!need_tensor(cx, x))
    return false;
  return x->is_parameter ||
         fail(cx, TFC_ERROR_ARGUMENT, "tensor %s is not a parameter; make it with tfc_parameter",
              SHAPE_TEXT(x->shape));
}

bool need_pair(context *cx, const tfc_tensor *a, const tfc_tensor *b, tfc_dtype dtype_of_b) {
  if (!need_tensor(cx, a) || !need_tensor(cx, b))
    return false;
  return (a->dtype == TFC_FLOAT32 && b->dtype == dtype_of_b) ||
         fail_dtypes(cx, a, b, dtype_of_b == TFC_INT32 ? "float32 and int32" : "float32 operands");
}

void *fail_shapes(context *cx, const tfc_shape *a, const tfc_shape *b, const char *problem) {
  return fail(cx, TFC_ERROR_SHAPE, "shapes %s and %s %s", SHAPE_TEXT(*a), SHAPE_TEXT(*b), problem);
}

void *fail_dtypes(context *cx, const tfc_tensor *a, const tfc_tensor *b, const char *wanted) {
  return fail(cx, TFC_ERROR_DTYPE, "needs %s but got %s %s and %s %s; convert with tfc_cast",
              wanted, dtype_name(a->dtype), SHAPE_TEXT(a->shape), dtype_name(b->dtype),
              SHAPE_TEXT(b->shape));
}

tfc_shape tfc_shape_of(const tfc_tensor *x) {
  return x ? x->shape : TFC_SHAPE(0);
}

int64_t tfc_dim(const tfc_tensor *x, int axis) {
  if (!x || axis < -x->shape.rank || axis >= x->shape.rank)
    return 0;
  return x->shape.dims[axis < 0 ? axis + x->shape.rank : axis];
}

int64_t tfc_element_count(const tfc_tensor *x) {
  return x ? shape_count(&x->shape) : 0;
}

tfc_dtype tfc_dtype_of(const tfc_tensor *x) {
  return x ? x->dtype : TFC_FLOAT32;
}

tfc_device tfc_device_of(const tfc_tensor *x) {
  return x ? x->storage->device : (tfc_device){TFC_DEVICE_CPU, 0};
}

const char *tfc_name_of(const tfc_tensor *x) {
  return x ? x->name : NULL;
}
