/* Reads a model's layers off the autograd graph. An op that is no known layer is noted under its
 * own name, so that a checkpoint can always be saved and `tfc convert` can say what is in the way.
 */
#include "runtime/ops/parameter.h"
#include "runtime/toolkit/toolkit.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A layer has at most a weight and a bias. */
#define MAX_CONSTANTS (2 * CHECKPOINT_MAX_LAYERS)

struct reader {
  context *cx;
  struct architecture read;
  int depth;
  bool is_too_large;
  /* By a layer's number. The model's input is number 0. */
  struct {
    const tfc_tensor *tensor;
    bool has_batch;
  } outputs[CHECKPOINT_MAX_LAYERS + 1];
};

/* ---- Patterns of ops ---- */

static bool is_op(const tfc_tensor *x, op_id op) {
  return x->node && x->node->request.op == op;
}

static tfc_tensor *operand(const tfc_tensor *x, int index) {
  return x->node->request.inputs[index];
}

static bool changes_nothing(const tfc_tensor *x) {
  if (is_op(x, OP_reshape) || is_op(x, OP_expand))
    return shape_equal(&x->shape, &operand(x, 0)->shape);
  return is_op(x, OP_copy) || is_op(x, OP_transfer) || is_op(x, OP_dropout) || is_op(x, OP_detach);
}

static tfc_tensor *source_of(tfc_tensor *x) {
  while (x->node && changes_nothing(x))
    x = operand(x, 0);
  return x;
}

static const char *parameter_name(tfc_tensor *x, int rank) {
  x = source_of(x);
  return x->is_parameter && x->shape.rank == rank ? x->name : NULL;
}

/* tfc_matmul runs a batch times one matrix as reshape, matmul, reshape. */
static bool find_factors(tfc_tensor *x, tfc_tensor *factors[2]) {
  tfc_tensor *product = is_op(x, OP_reshape) ? operand(x, 0) : x;
  if (!is_op(product, OP_matmul))
    return false;
  factors[0] = operand(product, 0);
  factors[1] = operand(product, 1);
  if (product == x)
    return true;
  if (product->shape.rank != 2 || !is_op(factors[0], OP_reshape))
    return false;
  factors[0] = operand(factors[0], 0);
  tfc_shape expected = factors[0]->shape;
  if (expected.rank < 2 || tfc_dim(factors[0], -1) != tfc_dim(factors[1], 0))
    return false;
  expected.dims[expected.rank - 1] = tfc_dim(factors[1], 1);
  return shape_equal(&expected, &x->shape);
}

static bool is_dense(tfc_tensor *x, tfc_tensor *factors[2]) {
  return find_factors(x, factors) && parameter_name(factors[1], 2);
}

/* The name of the bias, if `x` adds one to a dense layer. */
static const char *find_bias(tfc_tensor *x, tfc_tensor *factors[2]) {
  for (int side = 0; is_op(x, OP_add) && side < 2; side++) {
    tfc_tensor *product = operand(x, side), *bias = operand(x, !side);
    while (is_op(bias, OP_expand))
      bias = operand(bias, 0);
    if (is_dense(product, factors) && parameter_name(bias, 1) &&
        shape_equal(&product->shape, &x->shape) && tfc_dim(bias, 0) == tfc_dim(x, -1))
      return parameter_name(bias, 1);
  }
  return NULL;
}

/* ---- Layers ---- */

static int add_layer(struct reader *reader, const struct stored_layer *layer, const tfc_tensor *x) {
  struct stored_model *model = &reader->read.model;
  if ((reader->is_too_large |= model->layer_count == CHECKPOINT_MAX_LAYERS))
    return 0;
  model->layers[model->layer_count++] = *layer;
  reader->outputs[model->layer_count].tensor = x;
  for (int i = 0; i < layer->inputs.count; i++)
    reader->outputs[model->layer_count].has_batch |=
        reader->outputs[layer->inputs.items[i]].has_batch;
  return (int)model->layer_count;
}

/* Takes over `values`, and narrows them in place. Returns the name in the checkpoint. */
static const char *keep_constant(struct reader *reader, double *values, const tfc_shape *shape,
                                 bool are_integers) {
  if (!values || (reader->is_too_large |= reader->read.constant_count == MAX_CONSTANTS)) {
    free(values);
    return NULL;
  }
  size_t count = shape_count(shape), size = are_integers ? sizeof(int64_t) : sizeof(float);
  for (size_t i = 0; i < count; i++)
    if (are_integers)
      memcpy((char *)values + i * size, &(int64_t){(int64_t)values[i]}, size);
    else
      memcpy((char *)values + i * size, &(float){(float)values[i]}, size);
  char number[24];
  snprintf(number, sizeof number, "%zu", reader->read.constant_count);
  struct stored_tensor *kept = &reader->read.constants[reader->read.constant_count++];
  *kept = (struct stored_tensor){.name = lasting_name(reader->cx, "tfc_constants", number),
                                 .type = are_integers ? STORED_I64 : STORED_F32,
                                 .rank = shape->rank,
                                 .data = values,
                                 .bytes = count * size};
  memcpy(kept->shape, shape->dims, shape->rank * sizeof(int64_t));
  return kept->name;
}

/* NULL if `x` is computed by the model. */
static const char *stored_name(struct reader *reader, tfc_tensor *x) {
  x = source_of(x);
  if (x->node || x == reader->outputs[0].tensor)
    return NULL;
  if (x->is_parameter)
    return x->name;
  return keep_constant(reader, values_of(reader->cx, x), &x->shape, x->dtype == TFC_INT32);
}

static void append(struct stored_list *list, int64_t item) {
  list->items[list->count++] = item;
}

static int read_layer(struct reader *reader, tfc_tensor *x);

static void add_input(struct reader *reader, struct stored_layer *layer, tfc_tensor *x) {
  append(&layer->inputs, read_layer(reader, x));
}

static void add_scalar(struct reader *reader, struct stored_layer *layer, double value) {
  double *kept = allocate_record(reader->cx, sizeof value);
  if (kept)
    *kept = value;
  struct stored_layer constant = {"constant", layer->name,
                                  .weight = keep_constant(reader, kept, &TFC_SCALAR, false)};
  append(&layer->inputs, add_layer(reader, &constant, NULL));
}

static void describe_reshape(struct reader *reader, struct stored_layer *layer, tfc_tensor *x) {
  bool keeps_batch = reader->outputs[layer->inputs.items[0]].has_batch && x->shape.rank > 0 &&
                     x->shape.dims[0] == operand(x, 0)->shape.dims[0];
  for (int axis = 0; axis < x->shape.rank; axis++)
    append(&layer->numbers, axis == 0 && keeps_batch ? -1 : x->shape.dims[axis]);
  if (keeps_batch && x->shape.rank == 2 && operand(x, 0)->shape.rank > 2)
    layer->type = "flatten";
}

/* For an op whose first operand is its input, and whose others are settings or weights. */
static void describe_settings(struct reader *reader, struct stored_layer *layer, tfc_tensor *x) {
  const op_request *request = &x->node->request;
  const op_attributes *given = &request->attributes;
  if (request->op == OP_conv2d || request->op == OP_layer_norm) {
    layer->weight = stored_name(reader, request->inputs[1]);
    layer->bias = stored_name(reader, request->inputs[2]);
    if (!layer->weight || !layer->bias)
      layer->type = "conv2d or layer_norm whose weight or bias is computed";
  }
  switch (request->op) {
  case OP_conv2d:
  case OP_max_pool2d:
  case OP_avg_pool2d:
    layer->size = (int)given->window.rows;
    layer->stride = (int)given->window.stride;
    layer->padding = (int)given->window.padding;
    return;
  case OP_layer_norm:
    layer->epsilon = fmin(request->scalars[0], FLT_MAX);
    return;
  case OP_softmax:
  case OP_log_softmax:
    if (given->span.axis != x->shape.rank - 1)
      layer->type = "softmax over another axis than the last";
    return;
  case OP_reshape:
    describe_reshape(reader, layer, x);
    return;
  case OP_permute:
    for (int axis = 0; axis < x->shape.rank; axis++)
      append(&layer->numbers, given->order[axis]);
    return;
  case OP_slice:
    layer->numbers = (struct stored_list){
        4, {given->slice.span.axis, given->slice.start, given->slice.step, given->slice.count}};
    return;
  default:
    return;
  }
}

static void describe_op(struct reader *reader, struct stored_layer *layer, tfc_tensor *x) {
  static const char *const with_tensor[OP_COUNT] = {[OP_add_scalar] = "add",
                                                    [OP_sub_scalar] = "sub",
                                                    [OP_mul_scalar] = "mul",
                                                    [OP_div_scalar] = "div"};
  const op_request *request = &x->node->request;
  tfc_tensor *factors[2];
  *layer = (struct stored_layer){op_table[request->op].name, .name = ""};
  if (x->node->scope)
    layer->name = x->node->scope;
  if ((layer->bias = find_bias(x, factors)) || is_dense(x, factors)) {
    layer->type = "dense";
    layer->weight = parameter_name(factors[1], 2);
    add_input(reader, layer, factors[0]);
  } else if (find_factors(x, factors)) {
    layer->type = "matmul";
    add_input(reader, layer, factors[0]);
    add_input(reader, layer, factors[1]);
  } else if (request->op == OP_embedding) {
    layer->weight = stored_name(reader, request->inputs[0]);
    add_input(reader, layer, request->inputs[1]);
  } else if (request->op == OP_masked_fill) {
    layer->type = "where";
    add_input(reader, layer, request->inputs[1]);
    add_scalar(reader, layer, request->scalars[0]);
    add_input(reader, layer, request->inputs[0]);
  } else if (with_tensor[request->op]) {
    layer->type = with_tensor[request->op];
    add_input(reader, layer, request->inputs[0]);
    add_scalar(reader, layer, request->scalars[0]);
  } else {
    int count = request->op == OP_conv2d || request->op == OP_layer_norm ? 1 : MAX_INPUTS;
    for (int i = 0; i < count && request->inputs[i]; i++)
      add_input(reader, layer, request->inputs[i]);
    describe_settings(reader, layer, x);
  }
}

/* Returns the number of the layer whose output is `x`. */
static int read_layer(struct reader *reader, tfc_tensor *x) {
  x = source_of(x);
  for (int number = (int)reader->read.model.layer_count; number >= 0; number--)
    if (reader->outputs[number].tensor == x)
      return number;
  if ((reader->is_too_large |= reader->depth == CHECKPOINT_MAX_LAYERS))
    return 0;
  /* On the heap, so that a deep model needs little stack. */
  struct stored_layer *layer = allocate_record(reader->cx, sizeof *layer);
  if (!layer)
    return 0;
  reader->depth++;
  if (x->node)
    describe_op(reader, layer, x);
  else
    *layer = (struct stored_layer){"constant", "", .weight = stored_name(reader, x)};
  reader->depth--;
  int number = add_layer(reader, layer, x);
  free(layer);
  return number;
}

static void read_model(struct reader *reader, tfc_tensor *input, tfc_tensor *output) {
  struct stored_model *model = &reader->read.model;
  model->input_name = input->name ? input->name : "input";
  model->output_name = output->name && output->name != input->name ? output->name : "output";
  model->takes_integers = input->dtype == TFC_INT32;
  model->input_rank = input->shape.rank - 1;
  memcpy(model->input_shape, input->shape.dims + 1, model->input_rank * sizeof(int64_t));
  reader->outputs[0].tensor = input;
  reader->outputs[0].has_batch = true;
  read_layer(reader, output);
  if (reader->is_too_large) {
    model->layers[0] = (struct stored_layer){"model of over 4,096 layers", .name = ""};
    model->layer_count = 1;
  }
}

void architecture_read(context *cx, struct architecture *to, tfc_tensor *input,
                       tfc_tensor *output) {
  struct reader *reader = allocate_record(cx, sizeof *reader);
  if (!reader)
    return;
  struct architecture *read = &reader->read;
  reader->cx = cx;
  read->model.layers = allocate_record(cx, CHECKPOINT_MAX_LAYERS * sizeof(struct stored_layer));
  read->constants = allocate_record(cx, MAX_CONSTANTS * sizeof(struct stored_tensor));
  if (cx->status == TFC_OK)
    read_model(reader, input, output);
  architecture_free(cx->status == TFC_OK ? to : read);
  if (cx->status == TFC_OK)
    *to = *read;
  free(reader);
}

void architecture_free(struct architecture *architecture) {
  for (size_t i = 0; i < architecture->constant_count; i++)
    free((void *)architecture->constants[i].data);
  free(architecture->constants);
  free(architecture->model.layers);
}
