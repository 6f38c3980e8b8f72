/* Turns tensors into the agent's views. It reads their fields and calls nothing, so it cannot
 * throw, run a subclass's Python code or copy a copy-on-write tensor. */
#ifndef HOOKS_TORCH_TENSORS_H
#define HOOKS_TORCH_TENSORS_H

#include "hooks/kit/api.h"
#include "hooks/torch/layout.h"
#include "hooks/torch/storages.h"

enum tensor_form {
  TENSOR_NOTHING, /* undefined, meta, quantized, or opaque: it has no values to read */
  TENSOR_DENSE,
  TENSOR_SPARSE,
  TENSOR_NESTED,
  TENSOR_WRAPPER, /* a subclass, vmap or the like: its ops run others on plain tensors */
};

/* Learns the numbers of dtypes and dispatch keys. */
bool tensors_start(void);

enum tensor_form tensor_form(const struct tensor *tensor);
/* Where a sparse tensor keeps its values; NULL if that is not known. */
tensor_handle tensor_sparse_values(const struct tensor *tensor);
/* Sets all of the view but its flags, its group and the generation of its storage. `handle` is the
 * tensor that holds the values. Returns false if there is nothing to read. */
bool tensor_read(const struct tensor *tensor, enum tensor_form form, struct agent_view *view);
/* An op may have given its input other memory or another shape. Such a view is made unreadable. */
void view_drop_if_stale(struct agent_view *view);
/* How many hold the tensor or its storage. */
uint32_t tensor_user_count(const struct tensor *tensor);

/* Whether the tensor stands for a Python number, and then its value. */
bool tensor_as_number(const struct tensor *tensor, double *number);
/* Whether autograd treats it as something to train. */
bool tensor_is_trained_leaf(const struct tensor *tensor);
/* The storage of its values; NULL if it has none. */
const void *tensor_storage(const struct tensor *tensor);
/* NULL unless the object is a torch.Tensor. Of a subclass that wraps another tensor, as DTensor
 * wraps its shard, it is the one inside. Needs the GIL. */
const struct tensor *tensor_of_object(py_object *object);

/* Likewise for its gradient, which may be undefined. */
const struct tensor *tensor_gradient_of(py_object *weight);

static inline const void *view_storage(const struct agent_view *view) {
  return (const void *)(uintptr_t)view->storage.id;
}

/* Completes the identity of the view's storage. */
static inline struct known_storage view_identify(struct agent_view *view, bool *first_sight) {
  struct known_storage known = torch_storage_see(view_storage(view), first_sight);
  view->storage.generation = known.generation;
  return known;
}

/* The whole view of a tensor outside any op. Returns false if there is nothing to read. */
bool tensor_view(const struct tensor *tensor, struct agent_view *view);
/* Tells the agent, and keeps the storage's identity for as long as it lives. */
void view_set_role(const struct agent_view *view, enum agent_role role, agent_name name);

#endif
