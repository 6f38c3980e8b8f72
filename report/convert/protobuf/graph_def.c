#include "report/convert/protobuf/graph_def.h"

#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

#define MAX_ATTRS 5

static const int types[] = {[ELEMENT_FLOAT] = TF_FLOAT, TF_INT32, TF_BOOL};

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

static void add_type(struct graph *graph, Tf__Node *node, char *key, enum element_type type) {
  add_attr(graph, node, key, ATTR(.has_type = true, .type = types[type]));
}

static Tf__Node *add_node(struct graph *graph, const char *name, const char *op, char **inputs,
                          size_t count) {
  Tf__Node node = {MESSAGE(tf__node),
                   keep_text(graph, name),
                   (char *)op,
                   count,
                   count ? keep(graph, (void *)inputs, count * sizeof *inputs) : NULL,
                   .attrs = keep(graph, (void *[MAX_ATTRS]){0}, MAX_ATTRS * sizeof(void *))};
  return *LIST_ADD(graph->nodes) = keep(graph, &node, sizeof node);
}

static const char *part_name(const struct layer *layer, const char *part) {
  return TEXT_OF(text_addf, "%s/%s", layer->name, part);
}

static char *add_constant(struct graph *graph, const char *name, enum element_type type,
                          const struct weights *given) {
  Tf__Node *node = add_node(graph, name, "Const", NULL, 0);
  Tf__Tensor tensor = {MESSAGE(tf__tensor), .dtype = types[type],
                       .shape = shape_of(graph, &given->shape), .has_content = true,
                       .content = {element_size(type) * given->count, given->values}};
  add_type(graph, node, "dtype", type);
  add_attr(graph, node, "value", ATTR(.tensor = keep(graph, &tensor, sizeof tensor)));
  return node->name;
}

static void add_sides(struct graph *graph, Tf__Node *node, char *key, int64_t side) {
  Tf__AttrList list = {MESSAGE(tf__attr_list), .n_integers = 4,
                       .integers = keep(graph, (int64_t[]){1, side, side, 1}, 4 * sizeof side)};
  add_attr(graph, node, key, ATTR(.list = keep(graph, &list, sizeof list)));
}

/* The constant that the op takes after the layer's inputs, or NULL. */
static char *add_operand(struct graph *graph, const struct layer *layer) {
  if (layer->kernel.values)
    return add_constant(graph, part_name(layer, "kernel"), ELEMENT_FLOAT, &layer->kernel);
  struct settings given = layer_settings(layer);
  if (layer->kind == LAYER_GATHER)
    given = (struct settings){"axis", .values = {layer->axis}, .count = 1};
  if (!given.name)
    return NULL;
  struct weights kept = {given.shape, keep(graph, given.values, sizeof given.values), given.count};
  return add_constant(graph, part_name(layer, given.name), ELEMENT_INT, &kept);
}

static void add_attrs(struct graph *graph, Tf__Node *node, const struct layer *layer) {
  add_type(graph, node, layer->kind == LAYER_GATHER ? "Tparams" : "T", layer->type);
  if (layer->kind == LAYER_GATHER) {
    add_type(graph, node, "Tindices", ELEMENT_INT);
    add_type(graph, node, "Taxis", ELEMENT_INT);
  }
  if (layer->kind == LAYER_MEAN)
    add_attr(graph, node, "keep_dims", ATTR(.has_flag = true, .flag = true));
  if (layer->kind >= LAYER_CONV && layer->kind <= LAYER_AVERAGE_POOL) {
    add_sides(graph, node, "strides", layer->stride);
    add_attr(graph, node, "padding", ATTR(.text = layer->keeps_size ? "SAME" : "VALID"));
    add_attr(graph, node, "data_format", ATTR(.text = "NHWC"));
    add_sides(graph, node, layer->kind == LAYER_CONV ? "dilations" : "ksize",
              layer->kind == LAYER_CONV ? 1 : layer->size);
  }
}

/* Returns the name of its output. */
static char *add_op(struct graph *graph, const struct layer *layer) {
  static const char *const ops[LAYER_KINDS] = {"MatMul",     "Conv2D",        "MaxPool",
                                               "AvgPool",    "Reshape",       "Relu",
                                               "Tanh",       "Sigmoid",       "Softmax",
                                               "LogSoftmax", "Pad",           [LAYER_ADD] = "AddV2",
                                               "Sub",        "Mul",           "RealDiv",
                                               "SelectV2",   "BatchMatMulV2", "Reshape",
                                               "Transpose",  "GatherV2",      [LAYER_MEAN] = "Mean",
                                               "Rsqrt"};
  char *inputs[LAYER_MAX_INPUTS + 1];
  size_t count = 0;
  for (; count < layer->input_count; count++)
    inputs[count] = graph->outputs[layer->inputs[count]];
  if ((inputs[count] = add_operand(graph, layer)))
    count++;
  const char *op =
      ops[layer->kind == LAYER_DENSE && layer->output.rank > 2 ? LAYER_MATMUL : layer->kind];
  Tf__Node *node = add_node(graph, part_name(layer, op), op, inputs, count);
  add_attrs(graph, node, layer);
  if (!layer->bias.values)
    return node->name;
  char *bias = add_constant(graph, part_name(layer, "bias"), ELEMENT_FLOAT, &layer->bias);
  node = add_node(graph, part_name(layer, "BiasAdd"), "BiasAdd", (char *[]){node->name, bias}, 2);
  add_type(graph, node, "T", ELEMENT_FLOAT);
  return node->name;
}

static char *add_layer(struct graph *graph, const struct layer *layer) {
  if (layer->kind == LAYER_CONSTANT)
    return add_constant(graph, layer->name, layer->type, &layer->kernel);
  if (layer->kind != LAYER_INPUT)
    return add_op(graph, layer);
  Tf__Node *input = add_node(graph, layer->name, "Placeholder", NULL, 0);
  add_type(graph, input, "dtype", layer->type);
  add_attr(graph, input, "shape", ATTR(.shape = shape_of(graph, &layer->output)));
  return input->name;
}

static Tf__NamedTensor *name_tensor(struct graph *graph, const char *name,
                                    const struct layer *layer) {
  Tf__TensorInfo info = {MESSAGE(tf__tensor_info),
                         keep_text(graph, TEXT_OF(text_addf, "%s:0", name)), types[layer->type],
                         shape_of(graph, &layer->output)};
  Tf__NamedTensor named = {MESSAGE(tf__named_tensor), (char *)name,
                           keep(graph, &info, sizeof info)};
  return keep(graph, &named, sizeof named);
}

struct graph graph_of(const struct model *model) {
  struct graph graph = {.outputs = (char **)allocate(model->layers.count * sizeof(char *))};
  char *last = NULL;
  LIST_EACH (layer, model->layers) {
    last = add_layer(&graph, layer);
    graph.outputs[layer - model->layers.items] = last;
  }
  Tf__Node *output = add_node(&graph, model->output_name, "Identity", &last, 1);
  add_type(&graph, output, "T", model_output(model)->type);
  graph.input = name_tensor(&graph, model->input_name, model->layers.items);
  graph.output = name_tensor(&graph, model->output_name, model_output(model));
  return graph;
}

void graph_free(struct graph *graph) {
  for (size_t i = 0; i < graph->owned.count; i++)
    free(graph->owned.items[i]);
  free((void *)graph->owned.items);
  free((void *)graph->outputs);
  free((void *)graph->nodes.items);
}
