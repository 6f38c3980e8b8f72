#include "hooks/tensorflow/abi/tensors.h"

enum { TF_FLOAT8_E4M3B11FNUZ = 27 };

static enum dtype dtype_of(uint8_t number) {
  static const enum dtype known[] = {
      [1] = DTYPE_F32,
      [2] = DTYPE_F64,
      [3] = DTYPE_I32,
      [4] = DTYPE_U8,
      [5] = DTYPE_I16,
      [6] = DTYPE_I8,
      [8] = DTYPE_COMPLEX64,
      [9] = DTYPE_I64,
      [10] = DTYPE_BOOL,
      [14] = DTYPE_BF16,
      [18] = DTYPE_COMPLEX128,
      [19] = DTYPE_F16,
      [TF_RESOURCE] = DTYPE_CONTAINER,
      [TF_VARIANT] = DTYPE_CONTAINER,
      [24] = DTYPE_F8_E5M2,
      [25] = DTYPE_F8_E4M3FN,
      [26] = DTYPE_F8_E4M3FNUZ,
      [28] = DTYPE_F8_E5M2FNUZ,
  };
  if (number == TF_FLOAT8_E4M3B11FNUZ)
    agent_unwatched("float8_e4m3b11fnuz tensors", "their values are checked once they are cast");
  return number < ARRAY_LENGTH(known) ? known[number] : DTYPE_OTHER;
}

/* A slice that shares memory has a TensorBuffer of its own, and is written in place only once
 * nothing else refers to that memory. So each TensorBuffer can count as a storage. */
void tf_tensor_view(const struct tf_tensor *tensor, struct agent_view *view,
                    int64_t shape[MAX_RANK]) {
  const struct tf_buffer *buffer = tensor->buffer;
  *view = (struct agent_view){.data = buffer ? buffer->data : NULL,
                              .shape = shape,
                              .rank = tensor->rank,
                              .dtype = dtype_of(tensor->dtype)};
  int64_t elements = view->data ? tensor->elements : 0;
  if (view->rank > MAX_RANK || elements != tensor->elements) {
    view->rank = 1;
    shape[0] = elements;
  } else {
    for (uint32_t i = 0; i < view->rank; i++)
      shape[i] = tf.dimension(tensor, (int)i);
  }
  view->storage = (struct agent_storage){.id = (uintptr_t)(buffer ? (void *)buffer : (void *)&tf),
                                         .generation = (uintptr_t)view->data,
                                         .bytes = elements * dtype_info(view->dtype)->size};
}

void tf_buffer_hold(struct tf_buffer *buffer) {
  atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
}

void tf_buffer_release(struct tf_buffer *buffer) {
  struct tf_tensor owner = {.elements = 1, .buffer = buffer};
  tf.destroy_tensor(&owner);
}
