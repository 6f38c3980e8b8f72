#ifndef RUNTIME_CORE_TENSOR_H
#define RUNTIME_CORE_TENSOR_H

#include "runtime/core/shape.h"
#include "runtime/core/storage.h"

/* Where a tensor's elements are in its storage, counted in elements. */
typedef struct layout {
  tfc_shape shape;
  int64_t strides[TFC_MAX_RANK];
  int64_t offset;
} layout;

struct tfc_tensor {
  tfc_shape shape;
  int64_t strides[TFC_MAX_RANK];
  int64_t offset;
  storage *storage;
  tfc_dtype dtype;
  const char *name;

  bool is_parameter, needs_grad;
  struct node *node; /* the op that made it, until that is differentiated */
  /* Gradients are never written in place, so tensors can share one without a copy. */
  tfc_tensor *grad;

  atomic_long references; /* the library's, and one for all of `handles` */
  atomic_long handles;    /* the program's references */
  tfc_tensor *next;       /* among its context's temporaries; later, among tensors being freed */
  tfc_tensor *pool_next, **pool_link;
  size_t pool_depth;
};

layout dense_layout(const tfc_shape *shape, int64_t offset);

/* Both make a temporary of `cx`. */
tfc_tensor *tensor_new(context *cx, tfc_device device, tfc_dtype dtype, const tfc_shape *shape);
tfc_tensor *tensor_view(context *cx, const tfc_tensor *base, const layout *view);

/* These accept NULL. */
tfc_tensor *tensor_ref(tfc_tensor *x);
void tensor_unref(tfc_tensor *x);
void tensor_set_grad(tfc_tensor *x, tfc_tensor *grad);

/* Gives the program its first reference to `x`, in the open pool if there is one. */
tfc_tensor *tensor_hand_over(tfc_tensor *x);

bool tensor_is_dense(const tfc_tensor *x);
tfc_operand tensor_describe(const tfc_tensor *x);
/* Gives this thread's stream on the device of `x`, once it is behind the op that wrote `x`. */
bool tensor_begin_reading(context *cx, const tfc_tensor *x, void **stream);
/* Begins reading `x`, and tells observers. */
bool tensor_announce(context *cx, tfc_event_kind kind, const tfc_tensor *x);

/* Checks of arguments. Each fails the context when it returns false, as it does for NULL. */
static inline bool need_tensor(context *cx, const tfc_tensor *x) {
  if (!x)
    fail_on_null(cx, "a tensor argument");
  return x;
}
bool need_dtype(context *cx, const tfc_tensor *x, tfc_dtype dtype);
bool need_float(context *cx, const tfc_tensor *x);
bool need_parameter(context *cx, const tfc_tensor *x);
/* `a` is float32, and `b` has the dtype given. */
bool need_pair(context *cx, const tfc_tensor *a, const tfc_tensor *b, tfc_dtype dtype_of_b);
/* Fails with "shapes [2] and [3] PROBLEM", and returns NULL. */
void *fail_shapes(context *cx, const tfc_shape *a, const tfc_shape *b, const char *problem);
void *fail_dtypes(context *cx, const tfc_tensor *a, const tfc_tensor *b, const char *wanted);

#endif
