#include "report/convert/keras_config.h"

#include "common/base/text.h"

#include <string.h>

#define LAYERS "keras.layers"
/* Keras writes these modules in its own files, for functions of keras.ops. */
#define NUMPY_OPS "keras.src.ops.numpy"
#define NN_OPS "keras.src.ops.nn"

static const struct {
  const char *module, *type, *activation;
} classes[LAYER_KINDS] = {[LAYER_DENSE] = {LAYERS, "Dense", NULL},
                          [LAYER_CONV] = {LAYERS, "Conv2D", NULL},
                          [LAYER_MAX_POOL] = {LAYERS, "MaxPooling2D", NULL},
                          [LAYER_AVERAGE_POOL] = {LAYERS, "AveragePooling2D", NULL},
                          [LAYER_FLATTEN] = {LAYERS, "Flatten", NULL},
                          [LAYER_RELU] = {LAYERS, "Activation", "relu"},
                          [LAYER_TANH] = {LAYERS, "Activation", "tanh"},
                          [LAYER_SIGMOID] = {LAYERS, "Activation", "sigmoid"},
                          [LAYER_SOFTMAX] = {LAYERS, "Activation", "softmax"},
                          [LAYER_LOG_SOFTMAX] = {LAYERS, "Activation", "log_softmax"},
                          [LAYER_PAD] = {LAYERS, "ZeroPadding2D", NULL},
                          [LAYER_INPUT] = {LAYERS, "InputLayer", NULL},
                          [LAYER_ADD] = {NUMPY_OPS, "Add", NULL},
                          [LAYER_SUB] = {NUMPY_OPS, "Subtract", NULL},
                          [LAYER_MUL] = {NUMPY_OPS, "Multiply", NULL},
                          [LAYER_DIV] = {NUMPY_OPS, "Divide", NULL},
                          [LAYER_WHERE] = {NUMPY_OPS, "Where", NULL},
                          [LAYER_MATMUL] = {NUMPY_OPS, "Matmul", NULL},
                          [LAYER_RESHAPE] = {NUMPY_OPS, "Reshape", NULL},
                          [LAYER_PERMUTE] = {NUMPY_OPS, "Transpose", NULL},
                          [LAYER_GATHER] = {NUMPY_OPS, "Take", NULL},
                          [LAYER_EMBEDDING] = {LAYERS, "Embedding", NULL},
                          [LAYER_NORM] = {LAYERS, "LayerNormalization", NULL},
                          [LAYER_GELU] = {NN_OPS, "Gelu", NULL}};

static const char *const type_names[] = {[ELEMENT_FLOAT] = "float32", "int32", "bool"};

/* ---- The settings of a layer ---- */

static void write_pair(struct json *json, const char *key, int64_t side) {
  json_integers(json, key, (int64_t[]){side, side}, 2);
}

/* Leaves the config open. `module` may be NULL. */
static void open_object(struct json *json, const char *key, const char *module, const char *type) {
  json_open(json, key, '{');
  if (module)
    json_string(json, "module", module);
  json_string(json, "class_name", type);
  json_open(json, "config", '{');
}

static void close_object(struct json *json) {
  json_close(json, '}');
  json_close(json, '}');
}

static void write_shape(struct json *json, const char *key, const struct dimensions *shape) {
  json_open(json, key, '[');
  for (int axis = 0; axis < shape->rank; axis++)
    if (shape->sizes[axis] < 0)
      json_null(json, NULL);
    else
      json_count(json, NULL, shape->sizes[axis]);
  json_close(json, ']');
}

static void write_window(struct json *json, const struct layer *layer) {
  if (layer->kind == LAYER_CONV) {
    json_count(json, "filters", layer->bias.count);
    json_integers(json, "kernel_size", layer->kernel.shape.sizes, 2);
  } else {
    write_pair(json, "pool_size", layer->size);
  }
  write_pair(json, "strides", layer->stride);
  json_string(json, "padding", layer->keeps_size ? "same" : "valid");
}

static void write_settings(struct json *json, const struct layer *layer, bool is_keras) {
  int64_t order[MODEL_MAX_RANK];
  switch (layer->kind) {
  case LAYER_INPUT:
    json_string(json, "dtype", type_names[layer->type]);
    write_shape(json, is_keras ? "batch_shape" : "batch_input_shape", &layer->output);
    return;
  case LAYER_DENSE:
    json_count(json, "units", layer->bias.count);
    return;
  case LAYER_CONV:
  case LAYER_MAX_POOL:
  case LAYER_AVERAGE_POOL:
    write_window(json, layer);
    return;
  case LAYER_PAD:
    write_pair(json, "padding", layer->padding);
    return;
  case LAYER_RESHAPE:
    json_integers(json, "newshape", layer->output.sizes, layer->output.rank);
    return;
  case LAYER_PERMUTE:
    for (int axis = 0; axis < layer->output.rank; axis++)
      order[axis] = layer->order[axis];
    json_integers(json, "axes", order, layer->output.rank);
    return;
  case LAYER_GATHER:
    json_count(json, "axis", layer->axis);
    return;
  case LAYER_EMBEDDING:
    json_count(json, "input_dim", layer->kernel.shape.sizes[0]);
    json_count(json, "output_dim", layer->kernel.shape.sizes[1]);
    return;
  case LAYER_NORM:
    json_number(json, "epsilon", layer->epsilon);
    return;
  case LAYER_GELU:
    json_bool(json, "approximate", true);
    return;
  default:
    if (classes[layer->kind].activation)
      json_string(json, "activation", classes[layer->kind].activation);
  }
}

/* Leaves the config open. */
static void open_layer(struct json *json, const struct layer *layer, bool is_keras) {
  const char *module = classes[layer->kind].module;
  open_object(json, NULL, is_keras ? module : NULL, classes[layer->kind].type);
  /* Older releases of Keras take no name for an op. */
  if (!strcmp(module, LAYERS))
    json_string(json, "name", layer->name);
  write_settings(json, layer, is_keras);
}

void write_sequential(struct json *json, const char *key, const struct model *model,
                      bool is_keras) {
  open_object(json, key, is_keras ? "keras" : NULL, "Sequential");
  json_string(json, "name", "model");
  json_open(json, "layers", '[');
  LIST_EACH (layer, model->layers) {
    open_layer(json, layer, is_keras);
    close_object(json);
  }
  json_close(json, ']');
  json_close(json, '}');
  /* Without this, newer releases of Keras make no variables to load the weights into. */
  if (is_keras) {
    json_open(json, "build_config", '{');
    write_shape(json, "input_shape", &model->layers.items[0].output);
    json_close(json, '}');
  }
  json_close(json, '}');
}

/* ---- The links between the layers of a Functional model ---- */

/* Returns the index of the next element. */
static size_t write_values(struct json *json, const char *key, const struct layer *constant,
                           int axis, size_t index) {
  const void *values = constant->kernel.values;
  if (axis < constant->output.rank) {
    json_open(json, key, '[');
    for (int64_t i = 0; i < constant->output.sizes[axis]; i++)
      index = write_values(json, NULL, constant, axis + 1, index);
    json_close(json, ']');
    return index;
  }
  if (constant->type == ELEMENT_BOOL)
    json_bool(json, key, ((const bool *)values)[index]);
  else if (constant->type == ELEMENT_INT)
    json_number(json, key, ((const int32_t *)values)[index]);
  else /* NumPy reads "inf" and "nan" as numbers. */
    json_number(json, key, ((const float *)values)[index]);
  return index + 1;
}

static void write_history(struct json *json, const char *key, const char *name) {
  json_open(json, key, '[');
  json_string(json, NULL, name);
  json_count(json, NULL, 0);
  json_count(json, NULL, 0);
  json_close(json, ']');
}

static void write_link(struct json *json, const char *name, const struct layer *like) {
  open_object(json, NULL, NULL, "__keras_tensor__");
  write_shape(json, "shape", &like->output);
  json_string(json, "dtype", type_names[like->type]);
  write_history(json, "keras_history", name);
  close_object(json);
}

static void write_argument(struct json *json, const struct layer *layer) {
  if (layer->kind != LAYER_CONSTANT) {
    write_link(json, layer->name, layer);
    return;
  }
  open_object(json, NULL, NULL, "__numpy__");
  write_values(json, "value", layer, 0, 0);
  json_string(json, "dtype", type_names[layer->type]);
  close_object(json);
}

/* Ends the config, and opens the list of the call's arguments. */
static void open_call(struct json *json, const char *name) {
  json_close(json, '}');
  json_string(json, "name", name);
  json_open(json, "inbound_nodes", '[');
  json_open(json, NULL, '{');
  json_open(json, "kwargs", '{');
  json_close(json, '}');
  json_open(json, "args", '[');
}

static void close_call(struct json *json) {
  json_close(json, ']');
  json_close(json, '}');
  json_close(json, ']');
  json_close(json, '}');
}

/* Keras keeps only layers that the input leads to. So a layer on constants, such as an embedding of
 * positions, gets the constant plus a zero that is computed from the input. Returns its name. */
static const char *link_to_input(struct json *json, const struct model *model,
                                 const struct layer *user, const struct layer *constant) {
  static const char *const steps[] = {"ZerosLike", "CountNonzero", "Add"};
  static char names[3][MODEL_NAME_BYTES + 16];
  const struct layer *input = model->layers.items, zero = {.type = ELEMENT_INT};
  for (int i = 0; i < 3; i++) {
    snprintf(names[i], sizeof names[i], "%s.%s", user->name, steps[i]);
    open_object(json, NULL, NUMPY_OPS, steps[i]);
    open_call(json, names[i]);
    write_link(json, i ? names[i - 1] : input->name, i < 2 ? input : &zero);
    if (i == 2)
      write_argument(json, constant);
    close_call(json);
  }
  return names[2];
}

static void write_call(struct json *json, const struct model *model, const struct layer *layer) {
  const struct layer *layers = model->layers.items;
  bool has_link = false;
  for (size_t i = 0; i < layer->input_count; i++)
    has_link |= layers[layer->inputs[i]].kind != LAYER_CONSTANT;
  size_t linked = layer->kind == LAYER_WHERE; /* a mask cannot be added to */
  const char *link =
      has_link ? NULL : link_to_input(json, model, layer, &layers[layer->inputs[linked]]);
  open_layer(json, layer, true);
  open_call(json, layer->name);
  for (size_t i = 0; i < layer->input_count; i++)
    if (link && i == linked)
      write_link(json, link, &layers[layer->inputs[i]]);
    else
      write_argument(json, &layers[layer->inputs[i]]);
  close_call(json);
}

void write_functional(struct json *json, const struct model *model) {
  open_object(json, NULL, "keras.src.models.functional", "Functional");
  json_string(json, "name", "model");
  json_open(json, "layers", '[');
  open_layer(json, model->layers.items, true);
  json_close(json, '}');
  json_string(json, "name", model->input_name);
  json_open(json, "inbound_nodes", '[');
  json_close(json, ']');
  json_close(json, '}');
  LIST_EACH (layer, model->layers) {
    if (layer->input_count)
      write_call(json, model, layer);
  }
  json_close(json, ']');
  write_history(json, "input_layers", model->input_name);
  write_history(json, "output_layers", model_output(model)->name);
  close_object(json);
}
