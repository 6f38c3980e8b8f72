/* Reads a chain of layers off the autograd graph. An op that is no known layer is noted under its
 * own name, so that a checkpoint can always be saved and `tfc convert` can say what is in the way.
 */
#include "runtime/toolkit/toolkit.h"

#include <stdlib.h>
#include <string.h>

static const char *parameter_name(const tfc_tensor *x, int rank) {
  while (x && x->node && x->node->request.op == OP_expand)
    x = x->node->request.inputs[0];
  return x && x->is_parameter && x->shape.rank == rank ? x->name : NULL;
}

static tfc_tensor *flowing_input(const node *of) {
  tfc_tensor *const *inputs = of->request.inputs;
  bool is_reversed = inputs[1] && parameter_name(inputs[0], 1) && of->request.op == OP_add;
  return inputs[is_reversed];
}

static bool is_dense(const node *of) {
  return of && of->request.op == OP_matmul && of->request.inputs[0]->shape.rank == 2 &&
         parameter_name(of->request.inputs[1], 2);
}

static bool changes_nothing(const tfc_tensor *x) {
  op_id op = x->node->request.op;
  bool keeps_shape = shape_equal(&x->shape, &x->node->request.inputs[0]->shape);
  return op == OP_copy || op == OP_transfer || op == OP_dropout ||
         ((op == OP_reshape || op == OP_expand) && keeps_shape);
}

/* Returns the layer's input. */
static tfc_tensor *read_layer(struct stored_layer *layer, tfc_tensor *x) {
  const op_request *request = &x->node->request;
  tfc_tensor *input = flowing_input(x->node);
  *layer = (struct stored_layer){.type = op_table[request->op].name};
  if (request->op == OP_add && is_dense(input->node) &&
      (layer->bias = parameter_name(request->inputs[request->inputs[0] == input], 1))) {
    x = input;
    request = &x->node->request;
    input = request->inputs[0];
  }
  if (is_dense(x->node)) {
    layer->type = "dense";
    layer->weight = parameter_name(request->inputs[1], 2);
  } else if (request->op == OP_reshape && x->shape.rank == 2 && input->shape.rank > 2 &&
             x->shape.dims[0] == input->shape.dims[0]) {
    layer->type = "flatten";
  } else if (request->op == OP_conv2d || request->op == OP_max_pool2d ||
             request->op == OP_avg_pool2d) {
    window slide = request->attributes.window;
    layer->size = (int)slide.rows;
    layer->stride = (int)slide.stride;
    layer->padding = (int)slide.padding;
    layer->weight = parameter_name(request->inputs[1], 4);
    layer->bias = parameter_name(request->inputs[2], 1);
    if (request->op == OP_conv2d && (!layer->weight || !layer->bias))
      layer->type = "conv2d whose weight or bias is not a parameter";
  } else if ((request->op == OP_softmax || request->op == OP_log_softmax) &&
             request->attributes.span.axis != x->shape.rank - 1) {
    layer->type = "softmax over another axis than the last";
  }
  layer->name = x->node->scope ? x->node->scope : "";
  return input;
}

bool architecture_read(context *cx, struct stored_model *model, tfc_tensor *input,
                       tfc_tensor *output) {
  const char *input_name = input->name;
  struct stored_layer *layers = allocate_record(cx, CHECKPOINT_MAX_LAYERS * sizeof *layers);
  if (!layers)
    return false;
  struct stored_layer *end = layers + CHECKPOINT_MAX_LAYERS, *first = end;
  tfc_tensor *x = output;
  while (x != input && x->node && first > layers + 1)
    x = changes_nothing(x) ? x->node->request.inputs[0] : read_layer(--first, x);
  if (x != input)
    *--first =
        (struct stored_layer){x->node ? "chain of over 4,095 layers" : "op that has no gradient",
                              "",
                              NULL,
                              NULL,
                              0,
                              0,
                              0};
  memmove(layers, first, (end - first) * sizeof *layers);
  free(model->layers);
  *model = (struct stored_model){
      .input_name = input_name ? input_name : "input",
      .output_name = output->name && output->name != input_name ? output->name : "output",
      .input_rank = input->shape.rank - 1,
      .layers = layers,
      .layer_count = end - first};
  memcpy(model->input_shape, input->shape.dims + 1, model->input_rank * sizeof(int64_t));
  return true;
}
