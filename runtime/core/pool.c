/* The program's references to tensors, and the pools that drop them. */
#include "runtime/core/tensor.h"

/* The tensors of all this thread's open pools, newest first. */
static _Thread_local tfc_tensor *pooled;
static _Thread_local size_t pool_depth;

static void join_pool(tfc_tensor *x) {
  if (!pool_depth)
    return;
  x->pool_depth = pool_depth;
  x->pool_next = pooled;
  x->pool_link = &pooled;
  if (pooled)
    pooled->pool_link = &x->pool_next;
  pooled = x;
}

static void leave_pool(tfc_tensor *x) {
  if (!x->pool_link)
    return;
  *x->pool_link = x->pool_next;
  if (x->pool_next)
    x->pool_next->pool_link = x->pool_link;
  x->pool_link = NULL;
}

tfc_tensor *tensor_hand_over(tfc_tensor *x) {
  atomic_init(&x->handles, 1);
  if (!x->is_parameter)
    join_pool(x);
  return tensor_ref(x);
}

tfc_tensor *tfc_retain(tfc_tensor *x) {
  if (x)
    atomic_fetch_add(&x->handles, 1);
  return x;
}

void tfc_release(tfc_tensor *x) {
  if (x && atomic_fetch_sub(&x->handles, 1) == 1) {
    leave_pool(x);
    tensor_unref(x);
  }
}

void tfc_pool_begin(void) {
  pool_depth++;
}

tfc_tensor *tfc_pool_return(tfc_tensor *result) {
  if (!pool_depth)
    return result;
  bool made_here = false;
  while (pooled && pooled->pool_depth == pool_depth) {
    tfc_tensor *x = pooled;
    leave_pool(x);
    if (x == result)
      made_here = true;
    else
      tfc_release(x);
  }
  pool_depth--;
  if (made_here)
    join_pool(result);
  return result;
}

void tfc_pool_end(void) {
  tfc_pool_return(NULL);
}
