/* The slots and codes are those of TensorFlow Lite's schema, version 3. */
#include "common/base/text.h"
#include "report/convert/flat_buffer.h"
#include "report/convert/model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TYPE_FLOAT32, TYPE_INT32 = 2, TYPE_BOOL = 6, TYPE_INT8 = 9 };
static const int32_t types[] = {[ELEMENT_FLOAT] = TYPE_FLOAT32, TYPE_INT32, TYPE_BOOL};
enum { PADDING_SAME, PADDING_VALID };
#define ONE_AS_FLOAT 0x3f800000
/* A smaller kernel saves little, and a first layer's is the most sensitive. */
#define LEAST_QUANTIZED 1024

#define VALUES(...) ((int32_t[FLAT_MAX_SLOTS]){__VA_ARGS__})
#define FIRST_SLOTS(count) (SLOT(count) - 1)

static const struct {
  int32_t code, options_type;
} builtins[LAYER_KINDS] = {
    [LAYER_DENSE] = {9, 8},        [LAYER_CONV] = {3, 1},       [LAYER_MAX_POOL] = {17, 5},
    [LAYER_AVERAGE_POOL] = {1, 5}, [LAYER_FLATTEN] = {22, 0},   [LAYER_RELU] = {19, 0},
    [LAYER_TANH] = {28, 0},        [LAYER_SIGMOID] = {14, 0},   [LAYER_SOFTMAX] = {25, 9},
    [LAYER_LOG_SOFTMAX] = {50, 0}, [LAYER_PAD] = {34, 0},       [LAYER_ADD] = {0, 11},
    [LAYER_SUB] = {41, 28},        [LAYER_MUL] = {18, 21},      [LAYER_DIV] = {42, 29},
    [LAYER_WHERE] = {123, 0},      [LAYER_MATMUL] = {126, 101}, [LAYER_RESHAPE] = {22, 0},
    [LAYER_PERMUTE] = {39, 0},     [LAYER_GATHER] = {36, 23},   [LAYER_MEAN] = {40, 27},
    [LAYER_RSQRT] = {76, 0}};

/* Tensor N uses buffer N + 1, since TFLite reserves buffer 0. */
struct tensor {
  char name[MODEL_NAME_BYTES + 16];
  int32_t type;
  struct dimensions shape;
  void *data;
  size_t bytes;
  float *scales; /* one for each output channel, if it is quantized */
};

struct operation {
  const struct layer *layer;
  int32_t code_index, inputs[3], input_count, output;
  bool is_quantized;
};

struct graph {
  LIST(struct tensor) tensors;
  LIST(struct operation) operations;
  LIST(enum layer_kind) kinds;
  int32_t *outputs; /* the tensor of each layer */
};

static int32_t add_tensor(struct graph *graph, const char *name, const char *part,
                          struct tensor tensor) {
  struct text text = TEXT_OVER(tensor.name);
  text_addf(&text, "%s%s", name, part);
  *LIST_ADD(graph->tensors) = tensor;
  return (int32_t)graph->tensors.count - 1;
}

static void quantize(struct tensor *kernel, size_t rows, size_t length) {
  const float *values = kernel->data;
  int8_t *steps = allocate(rows * length);
  kernel->scales = allocate(rows * sizeof *kernel->scales);
  for (size_t row = 0; row < rows; row++) {
    float largest = 0;
    for (size_t i = row * length; i < (row + 1) * length; i++)
      largest = fmaxf(largest, fabsf(values[i]));
    float scale = kernel->scales[row] = fmaxf(largest / INT8_MAX, 1e-20F);
    for (size_t i = row * length; i < (row + 1) * length; i++)
      steps[i] = (int8_t)lroundf(values[i] / scale);
  }
  free(kernel->data);
  kernel->data = steps;
  kernel->bytes = rows * length;
  kernel->type = TYPE_INT8;
}

/* TFLite puts the output channels first. */
static struct tensor kernel_of(const struct weights *kernel, bool quantizes) {
  int last = kernel->shape.rank - 1;
  size_t rows = kernel->shape.sizes[last], length = kernel->count / rows;
  float *turned = allocate(kernel->count * sizeof *turned);
  for (size_t i = 0; i < kernel->count; i++)
    turned[i % rows * length + i / rows] = ((const float *)kernel->values)[i];
  struct tensor tensor = {
      .shape = {last + 1, {(int64_t)rows}}, turned, kernel->count * sizeof *turned, NULL};
  memcpy(tensor.shape.sizes + 1, kernel->shape.sizes, last * sizeof(int64_t));
  if (quantizes)
    quantize(&tensor, rows, length);
  return tensor;
}

static struct tensor constant(enum element_type type, struct weights given) {
  size_t bytes = element_size(type) * given.count;
  return (struct tensor){"", types[type], given.shape, duplicate(given.values, bytes), bytes, NULL};
}

static void add_layer(struct graph *graph, const struct model *model, const struct layer *layer) {
  size_t index = layer - model->layers.items;
  struct tensor output = {.type = types[layer->type], .shape = layer->output};
  if (layer->kind == LAYER_CONSTANT)
    output = constant(layer->type, layer->kernel);
  if (!layer->input_count) {
    graph->outputs[index] = add_tensor(graph, layer->name, "", output);
    return;
  }
  struct operation op = {layer, .is_quantized =
                                    model->quantizes && layer->kernel.count >= LEAST_QUANTIZED};
  for (size_t i = 0; i < layer->input_count; i++)
    op.inputs[op.input_count++] = graph->outputs[layer->inputs[i]];
  struct settings settings = layer_settings(layer);
  if (layer->kernel.values) {
    op.inputs[op.input_count++] =
        add_tensor(graph, layer->name, "/kernel", kernel_of(&layer->kernel, op.is_quantized));
    op.inputs[op.input_count++] =
        add_tensor(graph, layer->name, "/bias", constant(ELEMENT_FLOAT, layer->bias));
  } else if (settings.name) {
    struct weights values = {settings.shape, settings.values, settings.count};
    op.inputs[op.input_count++] =
        add_tensor(graph, layer->name, TEXT_OF(text_addf, "/%s", settings.name),
                   constant(ELEMENT_INT, values));
  }
  const char *name = layer == model_output(model) ? model->output_name : layer->name;
  op.output = add_tensor(graph, name, "", output);
  graph->outputs[index] = op.output;
  while ((size_t)op.code_index < graph->kinds.count &&
         graph->kinds.items[op.code_index] != layer->kind)
    op.code_index++;
  *LIST_AT(graph->kinds, (size_t)op.code_index) = layer->kind;
  *LIST_ADD(graph->operations) = op;
}

static void write_shape(flat_buffer *buffer, size_t from, const struct dimensions *shape,
                        int32_t batch) {
  int32_t sizes[MODEL_MAX_RANK];
  for (int axis = 0; axis < shape->rank; axis++)
    sizes[axis] = shape->sizes[axis] < 0 ? batch : (int32_t)shape->sizes[axis];
  flat_vector(buffer, from, sizes, shape->rank, sizeof *sizes);
}

static void write_tensor(flat_buffer *buffer, size_t from, const struct tensor *tensor,
                         int32_t index) {
  enum { SHAPE, TYPE, BUFFER, NAME, QUANTIZATION, SIGNATURE = 7, SCALES = 2, ZERO_POINTS };
  size_t table = flat_table(
      buffer, from, FIRST_SLOTS(4) | SLOT(SIGNATURE) | (tensor->scales ? SLOT(QUANTIZATION) : 0),
      VALUES([TYPE] = tensor->type, [BUFFER] = index + 1));
  write_shape(buffer, flat_at(table, SHAPE), &tensor->shape, 1);
  write_shape(buffer, flat_at(table, SIGNATURE), &tensor->shape, -1);
  flat_string(buffer, flat_at(table, NAME), tensor->name);
  if (!tensor->scales)
    return;
  size_t rows = tensor->shape.sizes[0];
  table = flat_table(buffer, flat_at(table, QUANTIZATION), SLOT(SCALES) | SLOT(ZERO_POINTS), NULL);
  flat_vector(buffer, flat_at(table, SCALES), tensor->scales, rows, sizeof(float));
  flat_vector(buffer, flat_at(table, ZERO_POINTS), NULL, rows, sizeof(int64_t));
}

static void write_options(flat_buffer *buffer, size_t from, const struct operation *op) {
  enum { KEEP_AXES = 2, ASYMMETRIC_INPUTS };
  const struct layer *layer = op->layer;
  int32_t padding = layer->keeps_size ? PADDING_SAME : PADDING_VALID, stride = layer->stride;
  if (layer->kind == LAYER_DENSE)
    flat_table(buffer, from, SLOT(KEEP_AXES) | SLOT(ASYMMETRIC_INPUTS),
               VALUES([KEEP_AXES] = layer->output.rank > 2, op->is_quantized));
  else if (layer->kind == LAYER_GATHER)
    flat_table(buffer, from, FIRST_SLOTS(1), VALUES(layer->axis));
  else if (layer->kind == LAYER_MEAN)
    flat_table(buffer, from, FIRST_SLOTS(1), VALUES(true)); /* keep_dims */
  else if (layer->kind > LAYER_CONSTANT)
    flat_table(buffer, from, 0, NULL);
  else if (layer->kind == LAYER_SOFTMAX)
    flat_table(buffer, from, FIRST_SLOTS(1), VALUES(ONE_AS_FLOAT));
  else
    flat_table(buffer, from, FIRST_SLOTS(layer->kind == LAYER_CONV ? 3 : 5),
               VALUES(padding, stride, stride, layer->size, layer->size));
}

static void write_operation(flat_buffer *buffer, size_t from, const struct operation *op) {
  enum { CODE, INPUTS, OUTPUTS, OPTIONS_TYPE, OPTIONS };
  int32_t options_type = builtins[op->layer->kind].options_type;
  size_t table = flat_table(buffer, from, FIRST_SLOTS(options_type ? 5 : 3),
                            VALUES([CODE] = op->code_index, [OPTIONS_TYPE] = options_type));
  flat_vector(buffer, flat_at(table, INPUTS), op->inputs, op->input_count, sizeof(int32_t));
  flat_vector(buffer, flat_at(table, OUTPUTS), &op->output, 1, sizeof(int32_t));
  if (options_type)
    write_options(buffer, flat_at(table, OPTIONS), op);
}

static size_t links(flat_buffer *buffer, size_t from, size_t count) {
  return flat_vector(buffer, from, NULL, count, sizeof(uint32_t));
}

static void write_subgraph(flat_buffer *buffer, size_t from, const struct graph *graph) {
  enum { TENSORS, INPUTS, OUTPUTS, OPERATORS };
  size_t table = flat_table(buffer, from, FIRST_SLOTS(4), NULL);
  size_t list = links(buffer, flat_at(table, TENSORS), graph->tensors.count);
  for (size_t i = 0; i < graph->tensors.count; i++)
    write_tensor(buffer, flat_at(list, i), &graph->tensors.items[i], (int32_t)i);
  flat_vector(buffer, flat_at(table, INPUTS), &(int32_t){0}, 1, sizeof(int32_t));
  flat_vector(buffer, flat_at(table, OUTPUTS), &(int32_t){(int32_t)graph->tensors.count - 1}, 1,
              sizeof(int32_t));
  list = links(buffer, flat_at(table, OPERATORS), graph->operations.count);
  for (size_t i = 0; i < graph->operations.count; i++)
    write_operation(buffer, flat_at(list, i), &graph->operations.items[i]);
}

static void write_signature(flat_buffer *buffer, size_t from, const struct model *model,
                            int32_t output) {
  enum { INPUTS, OUTPUTS, KEY };
  size_t table = flat_table(buffer, from, FIRST_SLOTS(3), NULL);
  for (int side = INPUTS; side <= OUTPUTS; side++) {
    size_t tensor_map = flat_table(buffer, links(buffer, flat_at(table, side), 1), FIRST_SLOTS(2),
                                   VALUES(0, side == OUTPUTS ? output : 0));
    flat_string(buffer, tensor_map, side == OUTPUTS ? model->output_name : model->input_name);
  }
  flat_string(buffer, flat_at(table, KEY), "serving_default");
}

bool write_tflite(FILE *out, const struct model *model) {
  enum { VERSION, CODES, SUBGRAPHS, BUFFERS = 4, SIGNATURES = 7 };
  struct graph graph = {.outputs = allocate(model->layers.count * sizeof(int32_t))};
  flat_buffer buffer = {0};
  LIST_EACH (layer, model->layers) {
    add_layer(&graph, model, layer);
  }
  size_t root =
      flat_table(&buffer, flat_begin(&buffer, "TFL3"),
                 FIRST_SLOTS(3) | SLOT(BUFFERS) | SLOT(SIGNATURES), VALUES([VERSION] = 3));
  size_t list = links(&buffer, flat_at(root, CODES), graph.kinds.count);
  for (size_t i = 0; i < graph.kinds.count; i++) {
    int32_t code = builtins[graph.kinds.items[i]].code;
    flat_table(&buffer, flat_at(list, i), SLOT(0) | SLOT(2) | SLOT(3), VALUES(code, 0, 1, code));
  }
  write_subgraph(&buffer, links(&buffer, flat_at(root, SUBGRAPHS), 1), &graph);
  write_signature(&buffer, links(&buffer, flat_at(root, SIGNATURES), 1), model,
                  (int32_t)graph.tensors.count - 1);
  list = links(&buffer, flat_at(root, BUFFERS), graph.tensors.count + 1);
  flat_table(&buffer, list, 0, NULL);
  LIST_EACH (tensor, graph.tensors) {
    size_t table = flat_table(&buffer, list = flat_at(list, 1), tensor->data ? SLOT(0) : 0, NULL);
    if (tensor->data)
      flat_vector(&buffer, table, tensor->data, tensor->bytes, 1);
    free(tensor->data);
    free(tensor->scales);
  }
  fwrite(buffer.items, 1, buffer.count, out);
  free(buffer.items);
  free(graph.tensors.items);
  free(graph.operations.items);
  free(graph.kinds.items);
  free(graph.outputs);
  return true;
}
