/* A frozen graph: the weights are constants, so there is no variables folder. */
#include "common/base/text.h"
#include "report/convert/model.h"
#include "runtime/io/protobuf/messages.h"

#include <stdlib.h>
#include <string.h>

#define MAX_ATTRS 4

struct graph {
  LIST(Tf__Node *) nodes;
  LIST(void *) owned;
};

static void *keep(struct graph *graph, const void *bytes, size_t size) {
  return *LIST_ADD(graph->owned) = duplicate(bytes, size);
}

static char *keep_text(struct graph *graph, const char *text) {
  return keep(graph, text, strlen(text) + 1);
}

static Tf__Shape *shape_of(struct graph *graph, const struct dimensions *shape) {
  struct shape_message *message = *LIST_ADD(graph->owned) = allocate(sizeof *message);
  return shape_message_set(message, shape->sizes, shape->rank);
}

static void add_attr(struct graph *graph, Tf__Node *node, char *key, Tf__AttrValue value) {
  Tf__Attr attr = {MESSAGE(tf__attr), key, keep(graph, &value, sizeof value)};
  node->attrs[node->n_attrs++] = keep(graph, &attr, sizeof attr);
}
#define ATTR(...) ((Tf__AttrValue){MESSAGE(tf__attr_value), __VA_ARGS__})

static Tf__Node *add_node(struct graph *graph, const char *name, const char *op, char *first,
                          char *second, int type) {
  Tf__Node node = {MESSAGE(tf__node),
                   keep_text(graph, name),
                   (char *)op,
                   !!first + !!second,
                   keep(graph, (char *[]){first, second}, 2 * sizeof(char *)),
                   .attrs = keep(graph, (void *[MAX_ATTRS]){0}, MAX_ATTRS * sizeof(void *))};
  add_attr(graph, &node, first ? "T" : "dtype", ATTR(.has_type = true, .type = type));
  return *LIST_ADD(graph->nodes) = keep(graph, &node, sizeof node);
}

static const char *part_name(const struct layer *layer, const char *part) {
  return TEXT_OF(text_addf, "%s/%s", layer->name, part);
}

static char *add_constant(struct graph *graph, const char *name, int type,
                          const struct dimensions *shape, void *values, size_t count) {
  Tf__Node *node = add_node(graph, name, "Const", NULL, NULL, type);
  Tf__Tensor tensor = {MESSAGE(tf__tensor), .dtype = type, .shape = shape_of(graph, shape),
                       .has_content = true, .content = {4 * count, values}};
  add_attr(graph, node, "value", ATTR(.tensor = keep(graph, &tensor, sizeof tensor)));
  return node->name;
}

static char *add_weights(struct graph *graph, const char *name, const struct weights *weights) {
  return add_constant(graph, name, TF_FLOAT, &weights->shape, weights->values, weights->count);
}

static void add_sides(struct graph *graph, Tf__Node *node, char *key, int64_t side) {
  Tf__AttrList list = {MESSAGE(tf__attr_list), .n_integers = 4,
                       .integers = keep(graph, (int64_t[]){1, side, side, 1}, 4 * sizeof side)};
  add_attr(graph, node, key, ATTR(.list = keep(graph, &list, sizeof list)));
}

static char *add_operand(struct graph *graph, const struct layer *layer) {
  int32_t p = layer->padding, pads[] = {0, 0, p, p, p, p, 0, 0};
  int32_t flat[] = {-1, (int32_t)layer->output.sizes[1]};
  if (layer->kernel.values)
    return add_weights(graph, part_name(layer, "kernel"), &layer->kernel);
  if (layer->kind == LAYER_PAD)
    return add_constant(graph, part_name(layer, "paddings"), TF_INT32,
                        &(struct dimensions){2, {4, 2}}, keep(graph, pads, sizeof pads), 8);
  if (layer->kind == LAYER_FLATTEN)
    return add_constant(graph, part_name(layer, "shape"), TF_INT32, &(struct dimensions){1, {2}},
                        keep(graph, flat, sizeof flat), 2);
  return NULL;
}

/* Returns the name of its output. */
static char *add_layer(struct graph *graph, const struct layer *layer, char *input) {
  static const char *const ops[LAYER_KINDS] = {"MatMul",  "Conv2D",     "MaxPool", "AvgPool",
                                               "Reshape", "Relu",       "Tanh",    "Sigmoid",
                                               "Softmax", "LogSoftmax", "Pad"};
  char *operand = add_operand(graph, layer);
  Tf__Node *node = add_node(graph, part_name(layer, ops[layer->kind]), ops[layer->kind], input,
                            operand, TF_FLOAT);
  if (layer->kind >= LAYER_CONV && layer->kind <= LAYER_AVERAGE_POOL) {
    add_sides(graph, node, "strides", layer->stride);
    add_attr(graph, node, "padding", ATTR(.text = layer->keeps_size ? "SAME" : "VALID"));
    if (layer->kind != LAYER_CONV)
      add_sides(graph, node, "ksize", layer->size);
  }
  if (!layer->bias.values)
    return node->name;
  char *bias = add_weights(graph, part_name(layer, "bias"), &layer->bias);
  return add_node(graph, part_name(layer, "BiasAdd"), "BiasAdd", node->name, bias, TF_FLOAT)->name;
}

static Tf__NamedTensor *name_tensor(struct graph *graph, const char *name,
                                    const struct dimensions *shape) {
  Tf__TensorInfo info = {MESSAGE(tf__tensor_info),
                         keep_text(graph, TEXT_OF(text_addf, "%s:0", name)), TF_FLOAT,
                         shape_of(graph, shape)};
  Tf__NamedTensor named = {MESSAGE(tf__named_tensor), (char *)name,
                           keep(graph, &info, sizeof info)};
  return keep(graph, &named, sizeof named);
}

bool write_saved_model(FILE *out, const struct model *model) {
  struct graph graph = {0};
  Tf__Node *input = add_node(&graph, model->input_name, "Placeholder", NULL, NULL, TF_FLOAT);
  add_attr(&graph, input, "shape", ATTR(.shape = shape_of(&graph, &model->input)));
  char *last = input->name;
  const struct dimensions *shape = &model->input;
  LIST_EACH (layer, model->layers) {
    last = add_layer(&graph, layer, last);
    shape = &layer->output;
  }
  add_node(&graph, model->output_name, "Identity", last, NULL, TF_FLOAT);
  Tf__Signature signature = {
      MESSAGE(tf__signature), name_tensor(&graph, model->input_name, &model->input),
      name_tensor(&graph, model->output_name, shape), "tensorflow/serving/predict"};
  Tf__MetaGraph meta_graph = {
      MESSAGE(tf__meta_graph), &(Tf__MetaInfo){MESSAGE(tf__meta_info), "serve"},
      &(Tf__Graph){MESSAGE(tf__graph), graph.nodes.count, graph.nodes.items},
      &(Tf__NamedSignature){MESSAGE(tf__named_signature), "serving_default", &signature}};
  message_write(out, &(Tf__SavedModel){MESSAGE(tf__saved_model), 1, &meta_graph}.base);
  for (size_t i = 0; i < graph.owned.count; i++)
    free(graph.owned.items[i]);
  free((void *)graph.owned.items);
  free((void *)graph.nodes.items);
  return true;
}
