#include "report/convert/layers.h"

#include "report/convert/shapes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Protobuf and FlatBuffers both end at 2 GiB. */
#define MAX_WEIGHT_BYTES 2000000000
#define MISFIT "its weights do not fit its input"
#define MISSING "its weights are not in the checkpoint; add every parameter before saving"

static const struct {
  const char *name;
  int input_count; /* -1 if no checkpoint holds it */
} kinds[LAYER_KINDS] = {[LAYER_DENSE] = {"dense", 1},
                        [LAYER_CONV] = {"conv2d", 1},
                        [LAYER_MAX_POOL] = {"max_pool2d", 1},
                        [LAYER_AVERAGE_POOL] = {"avg_pool2d", 1},
                        [LAYER_FLATTEN] = {"flatten", 1},
                        [LAYER_RELU] = {"relu", 1},
                        [LAYER_TANH] = {"tanh", 1},
                        [LAYER_SIGMOID] = {"sigmoid", 1},
                        [LAYER_SOFTMAX] = {"softmax", 1},
                        [LAYER_LOG_SOFTMAX] = {"log_softmax", 1},
                        [LAYER_PAD] = {"pad", -1},
                        [LAYER_INPUT] = {"input", -1},
                        [LAYER_CONSTANT] = {"constant", 0},
                        [LAYER_ADD] = {"add", 2},
                        [LAYER_SUB] = {"sub", 2},
                        [LAYER_MUL] = {"mul", 2},
                        [LAYER_DIV] = {"div", 2},
                        [LAYER_WHERE] = {"where", 3},
                        [LAYER_MATMUL] = {"matmul", 2},
                        [LAYER_RESHAPE] = {"reshape", 1},
                        [LAYER_PERMUTE] = {"permute", 1},
                        [LAYER_GATHER] = {"slice", 1},
                        [LAYER_EMBEDDING] = {"embedding", 1},
                        [LAYER_NORM] = {"layer_norm", 1},
                        [LAYER_GELU] = {"gelu", 1},
                        [LAYER_MEAN] = {"mean", -1},
                        [LAYER_RSQRT] = {"rsqrt", -1}};

const char *layer_type_name(enum layer_kind kind) {
  return kinds[kind].name;
}

static const struct layer *input_of(const struct builder *builder, const struct layer *layer,
                                    size_t place) {
  return &builder->model->layers.items[layer->inputs[place]];
}

/* Takes over the values. */
static size_t add_constant(struct model *model, struct weights values, enum element_type type,
                           const char *scope) {
  struct layer layer = {LAYER_CONSTANT, .kernel = values, .type = type, .output = values.shape};
  return model_add(model, layer, scope);
}

/* ---- Checks. Each returns NULL, or what is wrong. ---- */

static const char *reserve(struct builder *builder, size_t bytes) {
  builder->weight_bytes += bytes;
  return builder->weight_bytes > MAX_WEIGHT_BYTES ? "the weights pass the limit of 2 GB" : NULL;
}

static const char *take_tensor(struct builder *builder, struct weights *weights,
                               const struct stored_tensor *stored) {
  if (!stored || (stored->type != STORED_F32 && stored->type != STORED_I64) || !stored->bytes)
    return MISSING;
  if (stored->rank > MODEL_MAX_RANK)
    return "a tensor can have at most 5 axes";
  const char *fault = reserve(builder, stored->bytes);
  if (fault)
    return fault;
  *weights = (struct weights){{stored->rank, {0}},
                              duplicate(stored->data, stored->bytes),
                              stored->bytes / (stored->type == STORED_I64 ? 8 : 4)};
  memcpy(weights->shape.sizes, stored->shape, stored->rank * sizeof(int64_t));
  for (size_t i = 0; stored->type == STORED_I64 && i < weights->count; i++) {
    int64_t wide;
    memcpy(&wide, (const char *)stored->data + i * sizeof wide, sizeof wide);
    ((int32_t *)weights->values)[i] = (int32_t)wide;
  }
  return NULL;
}

static const struct stored_tensor *find(const struct builder *builder, const char *name) {
  return name ? checkpoint_file_find(builder->file, name) : NULL;
}

static const char *take_weights(struct builder *builder, struct weights *weights, const char *name,
                                int rank) {
  const struct stored_tensor *stored = find(builder, name);
  if (!stored || stored->type != STORED_F32 || stored->rank != rank)
    return MISSING;
  const char *fault = take_tensor(builder, weights, stored);
  for (size_t i = 0; builder->model->quantizes && i < weights->count; i++)
    if (!isfinite(((float *)weights->values)[i]))
      return "int8 cannot hold the NaN or Inf in its weights; use an earlier checkpoint";
  return fault;
}

static const char *take_constant(struct builder *builder, struct layer *layer, const char *name) {
  const struct stored_tensor *stored = find(builder, name);
  const char *fault = take_tensor(builder, &layer->kernel, stored);
  layer->type = stored && stored->type == STORED_I64 ? ELEMENT_INT : ELEMENT_FLOAT;
  layer->output = layer->kernel.shape;
  return fault;
}

static const char *take_kernel(struct builder *builder, struct layer *layer,
                               const struct stored_layer *stored, int rank) {
  const char *fault = take_weights(builder, &layer->kernel, stored->weight, rank);
  if (fault)
    return fault;
  int64_t outputs = layer->kernel.shape.sizes[rank - 1];
  if (!stored->bias)
    layer->bias = (struct weights){{1, {outputs}}, allocate(outputs * sizeof(float)), outputs};
  else if ((fault = take_weights(builder, &layer->bias, stored->bias, 1)))
    return fault;
  if (layer->output.rank < rank || layer->bias.count != (size_t)outputs)
    return MISFIT;
  int64_t *channels = &layer->output.sizes[layer->output.rank - 1];
  if (*channels != layer->kernel.shape.sizes[rank > 1 ? rank - 2 : 0])
    return MISFIT;
  *channels = outputs;
  return NULL;
}

static const char *take_table(struct builder *builder, struct layer *layer, const char *name) {
  const char *fault = take_weights(builder, &layer->kernel, name, 2);
  if (!fault && layer->output.rank == MODEL_MAX_RANK)
    fault = "a tensor can have at most 5 axes";
  if (!fault)
    layer->output.sizes[layer->output.rank++] = layer->kernel.shape.sizes[1];
  layer->type = ELEMENT_FLOAT;
  return fault;
}

static const char *slide(struct builder *builder, struct layer *layer, const char *scope) {
  int64_t *sides = layer->output.sizes + 1, window[2] = {layer->size, layer->size};
  if (layer->kernel.values)
    memcpy(window, layer->kernel.shape.sizes, sizeof window);
  if (layer->output.rank != 4 || layer->stride < 1 || layer->padding < 0 || window[0] < 1 ||
      layer->padding > (layer->kernel.values ? MAX_SIDE : 0))
    return "its window is not valid";
  int64_t added = 2 * (int64_t)layer->padding;
  layer->keeps_size =
      added && layer->stride == 1 && window[0] == added + 1 && window[1] == added + 1;
  if (added && !layer->keeps_size) {
    struct layer pad = {LAYER_PAD, .inputs = {layer->inputs[0]}, .input_count = 1,
                        .padding = layer->padding, .output = input_of(builder, layer, 0)->output};
    pad.output.sizes[1] += added;
    pad.output.sizes[2] += added;
    layer->inputs[0] = model_add(builder->model, pad, scope);
  }
  for (int axis = 0; axis < 2; axis++) {
    if (sides[axis] + added < window[axis] || sides[axis] + added > MAX_SIDE)
      return "its window does not fit its input";
    sides[axis] = (sides[axis] + added - window[axis]) / layer->stride + 1;
  }
  return NULL;
}

/* A slice is written as a gather, which every format has in one form. */
static const char *take_slice(struct builder *builder, struct layer *layer,
                              const struct stored_layer *stored) {
  const int64_t *range = stored->numbers.items;
  const char *fault = shape_slice(&layer->output, &stored->numbers);
  if (!fault && range[3] > MAX_SIDE)
    fault = "its input is too large";
  if (fault || (fault = reserve(builder, range[3] * sizeof(int32_t))))
    return fault;
  int32_t *indices = allocate(range[3] * sizeof *indices);
  for (int64_t i = 0; i < range[3]; i++)
    indices[i] = (int32_t)(range[1] + i * range[2]);
  layer->axis = (int)range[0];
  layer->inputs[layer->input_count++] = add_constant(
      builder->model, (struct weights){{1, {range[3]}}, indices, range[3]}, ELEMENT_INT, "");
  return NULL;
}

static const char *take_mask(struct builder *builder, struct layer *layer) {
  const struct layer *given = input_of(builder, layer, 0);
  if (given->kind != LAYER_CONSTANT)
    return "its mask must not depend on the model's input";
  struct weights mask = given->kernel;
  const char *fault = reserve(builder, mask.count);
  if (fault)
    return fault;
  bool *truths = mask.values = allocate(mask.count);
  for (size_t i = 0; i < mask.count; i++)
    truths[i] = ((int32_t *)given->kernel.values)[i];
  layer->inputs[0] = add_constant(builder->model, mask, ELEMENT_BOOL, "mask");
  layer->type = ELEMENT_FLOAT;
  return NULL;
}

static const char *take_inputs(struct builder *builder, struct layer *layer,
                               const struct stored_list *given, size_t number) {
  bool rearranges =
      layer->kind == LAYER_FLATTEN || (layer->kind >= LAYER_RESHAPE && layer->kind <= LAYER_GATHER);
  if (given->count != kinds[layer->kind].input_count)
    return "its inputs were not noted; save the checkpoint again with this release";
  for (int i = 0; i < given->count; i++) {
    if (given->items[i] < 0 || (size_t)given->items[i] >= number)
      return "its input is not an earlier layer";
    layer->inputs[layer->input_count++] = builder->indices[given->items[i]];
    const struct layer *input = input_of(builder, layer, i);
    bool wants_integers = i == 0 && (layer->kind == LAYER_EMBEDDING || layer->kind == LAYER_WHERE);
    if (!rearranges && (input->type == ELEMENT_INT) != wants_integers)
      return "its input has the wrong type";
    const char *fault = NULL;
    if (i == 0) {
      layer->type = input->type;
      layer->output = input->output;
    } else if (layer->kind == LAYER_MATMUL) {
      fault = shape_multiply_by(&layer->output, &input->output);
    } else {
      fault = shape_broadcast_with(&layer->output, &input->output);
    }
    if (fault)
      return fault;
  }
  return NULL;
}

static const char *take_settings(struct builder *builder, struct layer *layer,
                                 const struct stored_layer *stored) {
  const char *fault;
  switch (layer->kind) {
  case LAYER_DENSE:
    return take_kernel(builder, layer, stored, 2);
  case LAYER_CONV:
    fault = take_kernel(builder, layer, stored, 4);
    return fault ? fault : slide(builder, layer, stored->name);
  case LAYER_MAX_POOL:
  case LAYER_AVERAGE_POOL:
    return slide(builder, layer, stored->name);
  case LAYER_NORM:
    return take_kernel(builder, layer, stored, 1);
  case LAYER_EMBEDDING:
    return take_table(builder, layer, stored->weight);
  case LAYER_CONSTANT:
    return take_constant(builder, layer, stored->weight);
  case LAYER_WHERE:
    return take_mask(builder, layer);
  case LAYER_FLATTEN:
    return shape_reshape(&layer->output,
                         &(struct stored_list){2, {-1, count_elements(&layer->output)}});
  case LAYER_RESHAPE:
    return shape_reshape(&layer->output, &stored->numbers);
  case LAYER_PERMUTE:
    for (int axis = 0; axis < MODEL_MAX_RANK; axis++)
      layer->order[axis] = (int32_t)stored->numbers.items[axis];
    return shape_permute(&layer->output, &stored->numbers);
  case LAYER_GATHER:
    return take_slice(builder, layer, stored);
  default:
    return NULL;
  }
}

/* ---- Whole layers, spelt out in ops ---- */

struct steps {
  struct model *model;
  const char *scope;
};

static size_t unary(struct steps steps, enum layer_kind kind, size_t x) {
  struct layer layer = {kind, .inputs = {x}, .input_count = 1,
                        .output = steps.model->layers.items[x].output};
  if (kind == LAYER_MEAN)
    layer.output.sizes[layer.output.rank - 1] = 1;
  return model_add(steps.model, layer, steps.scope);
}

/* `a` has the shape of the result. */
static size_t binary(struct steps steps, enum layer_kind kind, size_t a, size_t b) {
  struct layer layer = {kind, .inputs = {a, b}, .input_count = 2,
                        .output = steps.model->layers.items[a].output};
  return model_add(steps.model, layer, steps.scope);
}

static size_t floats(struct steps steps, struct weights values) {
  return add_constant(steps.model, values, ELEMENT_FLOAT, steps.scope);
}

static size_t scalar(struct steps steps, double value) {
  float single = (float)value;
  return floats(steps, (struct weights){.values = duplicate(&single, sizeof single), .count = 1});
}

static size_t spell_layer_norm(struct steps steps, const struct layer *layer) {
  size_t x = layer->inputs[0];
  x = binary(steps, LAYER_SUB, x, unary(steps, LAYER_MEAN, x));
  size_t variance = unary(steps, LAYER_MEAN, binary(steps, LAYER_MUL, x, x));
  variance = binary(steps, LAYER_ADD, variance, scalar(steps, layer->epsilon));
  x = binary(steps, LAYER_MUL, x, unary(steps, LAYER_RSQRT, variance));
  x = binary(steps, LAYER_MUL, x, floats(steps, layer->kernel));
  return binary(steps, LAYER_ADD, x, floats(steps, layer->bias));
}

/* The tanh form, written as x * sigmoid(x * (linear + cubic * x * x)). */
static size_t spell_gelu(struct steps steps, size_t x) {
  const double linear = M_2_SQRTPI * M_SQRT2, cubic = 0.044715 * linear;
  size_t slope = binary(steps, LAYER_MUL, x, x);
  slope = binary(steps, LAYER_MUL, slope, scalar(steps, cubic));
  slope = binary(steps, LAYER_ADD, slope, scalar(steps, linear));
  size_t gate = unary(steps, LAYER_SIGMOID, binary(steps, LAYER_MUL, x, slope));
  return binary(steps, LAYER_MUL, x, gate);
}

static size_t spell_embedding(struct steps steps, const struct layer *layer) {
  struct layer gather = {LAYER_GATHER, .inputs = {floats(steps, layer->kernel), layer->inputs[0]},
                         .input_count = 2, .output = layer->output};
  return model_add(steps.model, gather, steps.scope);
}

static size_t add_checked(struct steps steps, const struct layer *layer) {
  if (steps.model->keeps_whole_layers || layer->kind < LAYER_EMBEDDING)
    return model_add(steps.model, *layer, steps.scope);
  if (layer->kind == LAYER_GELU)
    return spell_gelu(steps, layer->inputs[0]);
  return layer->kind == LAYER_NORM ? spell_layer_norm(steps, layer) : spell_embedding(steps, layer);
}

const char *take_layer(struct builder *builder, size_t number) {
  const struct stored_layer *stored = &builder->file->model.layers[number - 1];
  struct layer layer = {.size = stored->size,
                        .stride = stored->stride,
                        .padding = stored->padding,
                        .epsilon = stored->epsilon};
  while (layer.kind < LAYER_KINDS &&
         (kinds[layer.kind].input_count < 0 || strcmp(stored->type, kinds[layer.kind].name) != 0))
    layer.kind++;
  if (layer.kind == LAYER_KINDS)
    return "a model can have only matmul, conv2d, max_pool2d, avg_pool2d, embedding, layer_norm, "
           "relu, gelu, tanh, sigmoid, softmax, log_softmax, add, sub, mul, div, masked_fill, "
           "where, reshape, permute and slice";
  const char *fault = take_inputs(builder, &layer, &stored->inputs, number);
  if (!fault)
    fault = take_settings(builder, &layer, stored);
  if (!fault && count_elements(&layer.output) < 0)
    fault = "its output is too large";
  if (fault) {
    free(layer.kernel.values);
    free(layer.bias.values);
    return fault;
  }
  builder->indices[number] = add_checked((struct steps){builder->model, stored->name}, &layer);
  return NULL;
}
