#include "report/convert/model.h"

#include "common/base/kinds.h"
#include "common/base/text.h"
#include "report/cli/cli.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Protobuf and FlatBuffers both end at 2 GiB. */
#define MAX_WEIGHT_BYTES 2000000000
#define MAX_SIDE (1 << 24)

static const char *const type_names[] = {[LAYER_DENSE] = "dense",
                                         [LAYER_CONV] = "conv2d",
                                         [LAYER_MAX_POOL] = "max_pool2d",
                                         [LAYER_AVERAGE_POOL] = "avg_pool2d",
                                         [LAYER_FLATTEN] = "flatten",
                                         [LAYER_RELU] = "relu",
                                         [LAYER_TANH] = "tanh",
                                         [LAYER_SIGMOID] = "sigmoid",
                                         [LAYER_SOFTMAX] = "softmax",
                                         [LAYER_LOG_SOFTMAX] = "log_softmax",
                                         [LAYER_PAD] = "pad"};

static void set_name(char name[MODEL_NAME_BYTES], const char *given, const char *fallback) {
  copy_string(name, MODEL_NAME_BYTES / 2, isalpha((unsigned char)*given) ? given : fallback);
  for (char *at = name; *at; at++)
    if (!isalnum((unsigned char)*at))
      *at = '_';
}

static bool is_taken(const struct model *model, const char *name) {
  LIST_EACH (layer, model->layers) {
    if (!strcmp(layer->name, name))
      return true;
  }
  return !strcmp(name, model->input_name) || !strcmp(name, model->output_name);
}

static void add_layer(struct model *model, struct layer layer, const char *scope) {
  const char *type = type_names[layer.kind];
  bool has_scope = isalpha((unsigned char)*scope);
  set_name(layer.name, scope, type);
  struct text name = {layer.name, strlen(layer.name), sizeof layer.name};
  if (has_scope && !layer.kernel.values)
    text_addf(&name, "_%s", type);
  while (is_taken(model, layer.name) && name.length + 8 < sizeof layer.name)
    text_addf(&name, "_%zu", model->layers.count);
  *LIST_ADD(model->layers) = layer;
}

struct builder {
  struct model *model;
  const struct checkpoint_file *file;
  struct dimensions shape;
  size_t weight_bytes;
};

/* These return NULL, or what is wrong. */

static const char *take_weights(struct builder *builder, struct weights *weights, const char *name,
                                int rank) {
  const struct stored_tensor *stored = name ? checkpoint_file_find(builder->file, name) : NULL;
  if (!stored || stored->type != STORED_F32 || stored->rank != rank || !stored->bytes)
    return "its weights are not in the checkpoint; add every parameter before saving";
  if ((builder->weight_bytes += stored->bytes) > MAX_WEIGHT_BYTES)
    return "the weights pass the limit of 2 GB";
  *weights = (struct weights){
      {rank, {0}}, duplicate(stored->data, stored->bytes), stored->bytes / sizeof(float)};
  memcpy(weights->shape.sizes, stored->shape, rank * sizeof(int64_t));
  for (size_t i = 0; builder->model->quantizes && i < weights->count; i++)
    if (!isfinite(weights->values[i]))
      return "int8 cannot hold the NaN or Inf in its weights; use an earlier checkpoint";
  return NULL;
}

static const char *take_kernel(struct builder *builder, struct layer *layer,
                               const struct stored_layer *stored, int rank) {
  const char *fault = take_weights(builder, &layer->kernel, stored->weight, rank);
  if (fault)
    return fault;
  int64_t outputs = layer->kernel.shape.sizes[rank - 1],
          *channels = &builder->shape.sizes[rank - 1];
  if (!stored->bias)
    layer->bias = (struct weights){{1, {outputs}}, allocate(outputs * sizeof(float)), outputs};
  else if ((fault = take_weights(builder, &layer->bias, stored->bias, 1)))
    return fault;
  if (builder->shape.rank != rank || *channels != layer->kernel.shape.sizes[rank - 2] ||
      layer->bias.count != (size_t)outputs)
    return "its weights do not fit its input";
  *channels = outputs;
  return NULL;
}

static const char *slide(struct builder *builder, struct layer *layer, const char *scope) {
  int64_t *sides = builder->shape.sizes + 1, window[2] = {layer->size, layer->size};
  if (layer->kernel.values)
    memcpy(window, layer->kernel.shape.sizes, sizeof window);
  if (builder->shape.rank != 4 || layer->stride < 1 || layer->padding < 0 || window[0] < 1 ||
      layer->padding > (layer->kernel.values ? MAX_SIDE : 0))
    return "its window is not valid";
  int64_t added = 2 * (int64_t)layer->padding;
  layer->keeps_size =
      added && layer->stride == 1 && window[0] == added + 1 && window[1] == added + 1;
  if (added && !layer->keeps_size) {
    struct dimensions padded = {
        4, {-1, sides[0] + added, sides[1] + added, layer->kernel.shape.sizes[2]}};
    add_layer(builder->model,
              (struct layer){LAYER_PAD, .padding = layer->padding, .output = padded}, scope);
  }
  for (int axis = 0; axis < 2; axis++) {
    if (sides[axis] + added < window[axis] || sides[axis] + added > MAX_SIDE)
      return "its window does not fit its input";
    sides[axis] = (sides[axis] + added - window[axis]) / layer->stride + 1;
  }
  return NULL;
}

static const char *flatten(struct dimensions *shape) {
  for (; shape->rank > 2; shape->rank--)
    if (__builtin_mul_overflow(shape->sizes[1], shape->sizes[shape->rank - 1], &shape->sizes[1]))
      return "its input is too large";
  return shape->sizes[1] > INT32_MAX ? "its input is too large" : NULL;
}

static const char *take_layer(struct builder *builder, const struct stored_layer *stored) {
  struct layer layer = {.size = stored->size, .stride = stored->stride, .padding = stored->padding};
  const char *fault = NULL;
  while (layer.kind < LAYER_PAD && strcmp(stored->type, type_names[layer.kind]) != 0)
    layer.kind++;
  if (layer.kind == LAYER_PAD)
    return "a model must be one chain of dense, conv2d, max_pool2d, avg_pool2d, flatten, relu, "
           "tanh, sigmoid, softmax and log_softmax";
  if (layer.kind == LAYER_DENSE || layer.kind == LAYER_CONV)
    fault = take_kernel(builder, &layer, stored, layer.kind == LAYER_CONV ? 4 : 2);
  if (!fault && layer.kind >= LAYER_CONV && layer.kind <= LAYER_AVERAGE_POOL)
    fault = slide(builder, &layer, stored->name);
  if (layer.kind == LAYER_FLATTEN)
    fault = flatten(&builder->shape);
  layer.output = builder->shape;
  add_layer(builder->model, layer, stored->name);
  return fault;
}

bool model_make(struct model *model, const struct checkpoint_file *file, const char *format) {
  const struct stored_model *stored = &file->model;
  if (!stored->layer_count)
    return !cli_error(
        "the checkpoint holds no layers; call tfc_checkpoint_set_model before saving");
  bool fits = stored->input_rank >= 1 && stored->input_rank < MODEL_MAX_RANK;
  model->input = (struct dimensions){stored->input_rank + 1, {-1}};
  for (int axis = 0; fits && axis < stored->input_rank; axis++) {
    model->input.sizes[axis + 1] = stored->input_shape[axis];
    fits = stored->input_shape[axis] >= 1 && stored->input_shape[axis] <= MAX_SIDE;
  }
  if (!fits)
    return !cli_error("the model's input must have 2 to 4 axes, each of 1 to 16 million elements");
  set_name(model->input_name, stored->input_name, "input");
  set_name(model->output_name, stored->output_name, "output");
  if (!strcmp(model->input_name, model->output_name))
    memcpy(model->output_name + strlen(model->output_name), "_out", sizeof "_out");
  struct builder builder = {model, file, model->input, 0};
  for (size_t i = 0; i < stored->layer_count; i++) {
    const struct stored_layer *layer = &stored->layers[i];
    const char *fault = take_layer(&builder, layer);
    if (fault)
      return !cli_error("cannot convert layer %zu, %.80s%s%.80s, to %s: %s", i + 1, layer->type,
                        *layer->name ? " in " : "", layer->name, format, fault);
  }
  return true;
}

void model_free(struct model *model) {
  LIST_EACH (layer, model->layers) {
    free(layer->kernel.values);
    free(layer->bias.values);
  }
  free(model->layers.items);
}
