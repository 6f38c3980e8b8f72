/* The backward pass. */
#include "runtime/ops/ops.h"

#include <stdlib.h>
#include <string.h>

tfc_tensor *gradient_unchanged(context *cx, const node *of, int input) {
  (void)cx, (void)input;
  return of->grad;
}

tfc_tensor *gradient_by_kernel(context *cx, const node *of, int input, op_id kernel, tfc_tensor *a,
                               tfc_tensor *b) {
  op_request request = {.op = kernel,
                        .inputs = {op_dense(cx, of->grad), a, b},
                        .scalar_count = of->request.scalar_count,
                        .attributes = of->request.attributes};
  memcpy(request.scalars, of->request.scalars, sizeof request.scalars);
  return launch(cx, &request, TFC_FLOAT32, &of->request.inputs[input]->shape);
}

/* Nodes wait in a skew heap, newest first, so each runs after every node that uses its output. */
static node *merge_queues(node *a, node *b) {
  node *root = NULL, **slot = &root;
  while (a && b) {
    node *newer = a->sequence > b->sequence ? a : b;
    b = newer == a ? b : a;
    a = newer->right;
    newer->right = newer->left;
    *slot = newer;
    slot = &newer->left;
  }
  *slot = a ? a : b;
  return root;
}

static void add_gradient(context *cx, node **queue, tfc_tensor *x, tfc_tensor *grad) {
  if (!grad)
    return;
  if (!x->node && !x->is_parameter) {
    fail(cx, TFC_ERROR_ARGUMENT,
         "an earlier tfc_backward freed the graph of tensor %s; compute it again, or tfc_detach it",
         SHAPE_TEXT(x->shape));
  } else if (x->grad) {
    if ((grad = op_binary(cx, OP_add, x->grad, grad)))
      tensor_set_grad(x, grad);
  } else {
    tensor_set_grad(x, grad);
    if (x->node)
      *queue = merge_queues(*queue, tensor_ref(x)->node);
  }
}

static void check_unchanged(context *cx, const node *of) {
  for (int i = 0; i < MAX_INPUTS && of->request.inputs[i]; i++) {
    const tfc_tensor *input = of->request.inputs[i];
    if (input->storage->version != of->input_versions[i])
      fail(cx, TFC_ERROR_ARGUMENT,
           "parameter %s was updated after %s used it; call tfc_backward before the update",
           input->name ? input->name : SHAPE_TEXT(input->shape), op_table[of->request.op].name);
  }
}

static void differentiate(context *cx, node **queue, node *of) {
  cx->forward_op = &op_table[of->request.op];
  cx->caller = of->caller;
  cx->scope = of->scope;
  cx->device = of->output->storage->device;
  of->grad = of->output->grad;
  check_unchanged(cx, of);
  for (int i = 0; i < MAX_INPUTS && cx->status == TFC_OK; i++) {
    tfc_tensor *input = of->request.inputs[i];
    if (input && input->needs_grad)
      add_gradient(cx, queue, input,
                   op_sum_to_shape(cx, of->request.gradient(cx, of, i), &input->shape));
  }
}

static void retire(node *done) {
  tfc_tensor *output = done->output;
  output->node = NULL;
  tensor_set_grad(output, NULL);
  for (int i = 0; i < MAX_INPUTS; i++)
    tensor_unref(done->request.inputs[i]);
  free(done);
  tensor_unref(output);
}

static void backward(context *cx, tfc_tensor *loss) {
  if (!need_float(cx, loss))
    return;
  if (shape_count(&loss->shape) != 1) {
    fail(cx, TFC_ERROR_SHAPE, "the loss has shape %s; reduce it to one element with tfc_mean",
         SHAPE_TEXT(loss->shape));
    return;
  }
  if (!loss->needs_grad) {
    fail(cx, TFC_ERROR_ARGUMENT,
         "the loss depends on no parameter, or was computed with tfc_enable_grad(false)");
    return;
  }
  if (!tensor_announce(cx, TFC_EVENT_LOSS, loss))
    return;
  cx->phase = TFC_PHASE_BACKWARD;
  cx->builds_graph = false;
  cx->device = loss->storage->device;

  node *queue = NULL;
  add_gradient(cx, &queue, loss, op_fill(cx, &loss->shape, 1, NULL));
  while (queue) {
    node *newest = queue;
    queue = merge_queues(newest->left, newest->right);
    differentiate(cx, &queue, newest);
    context_end(cx);
    retire(newest);
  }
}

tfc_status tfc_backward_at(const tfc_site *site, tfc_tensor *loss) {
  context cx = CONTEXT(site);
  backward(&cx, loss);
  return context_end(&cx);
}
