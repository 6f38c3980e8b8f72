/* Keras and TF.js describe a Sequential model in nearly the same JSON. */
#include "common/base/text.h"
#include "report/cli/cli.h"
#include "report/cli/command.h"
#include "report/convert/model.h"
#include "report/formats/json.h"

#include <dlfcn.h>
#include <stdlib.h>

static void write_pair(struct json *json, const char *key, int64_t side) {
  json_integers(json, key, (int64_t[]){side, side}, 2);
}

static void open_layer(struct json *json, const char *type, const char *name, bool is_keras) {
  json_open(json, NULL, '{');
  if (is_keras)
    json_string(json, "module", "keras.layers");
  json_string(json, "class_name", type);
  json_open(json, "config", '{');
  json_string(json, "name", name);
}

static void close_layer(struct json *json) {
  json_close(json, '}');
  json_close(json, '}');
}

static void write_layer(struct json *json, const struct layer *layer, bool is_keras) {
  static const char *const types[LAYER_KINDS] = {"Dense",        "Conv2D",
                                                 "MaxPooling2D", "AveragePooling2D",
                                                 "Flatten",      [LAYER_PAD] = "ZeroPadding2D"};
  static const char *const activations[LAYER_KINDS] = {
      [LAYER_RELU] = "relu", "tanh", "sigmoid", "softmax", "log_softmax"};
  enum layer_kind kind = layer->kind;
  open_layer(json, types[kind] ? types[kind] : "Activation", layer->name, is_keras);
  if (activations[kind])
    json_string(json, "activation", activations[kind]);
  if (layer->kernel.values)
    json_count(json, kind == LAYER_CONV ? "filters" : "units", layer->bias.count);
  if (kind == LAYER_CONV)
    json_integers(json, "kernel_size", layer->kernel.shape.sizes, 2);
  if (kind == LAYER_MAX_POOL || kind == LAYER_AVERAGE_POOL)
    write_pair(json, "pool_size", layer->size);
  if (kind >= LAYER_CONV && kind <= LAYER_AVERAGE_POOL) {
    write_pair(json, "strides", layer->stride);
    json_string(json, "padding", layer->keeps_size ? "same" : "valid");
  }
  if (kind == LAYER_PAD)
    write_pair(json, "padding", layer->padding);
  close_layer(json);
}

static void write_input_shape(struct json *json, const char *key, const struct model *model) {
  json_open(json, key, '[');
  json_null(json, NULL);
  for (int axis = 1; axis < model->input.rank; axis++)
    json_count(json, NULL, model->input.sizes[axis]);
  json_close(json, ']');
}

static void write_sequential(struct json *json, const char *key, const struct model *model,
                             bool is_keras) {
  json_open(json, key, '{');
  if (is_keras)
    json_string(json, "module", "keras");
  json_string(json, "class_name", "Sequential");
  /* Without this, newer releases of Keras make no variables to load the weights into. */
  if (is_keras) {
    json_open(json, "build_config", '{');
    write_input_shape(json, "input_shape", model);
    json_close(json, '}');
  }
  json_open(json, "config", '{');
  json_string(json, "name", "model");
  json_open(json, "layers", '[');
  open_layer(json, "InputLayer", model->input_name, is_keras);
  json_string(json, "dtype", "float32");
  write_input_shape(json, is_keras ? "batch_shape" : "batch_input_shape", model);
  close_layer(json);
  LIST_EACH (layer, model->layers) {
    write_layer(json, layer, is_keras);
  }
  json_close(json, ']');
  close_layer(json);
}

static void list_weights(struct json *json, const struct layer *layer, const char *part,
                         const struct weights *weights) {
  if (!weights->values)
    return;
  json_open(json, NULL, '{');
  json_string(json, "name", TEXT_OF(text_addf, "%s/%s", layer->name, part));
  json_integers(json, "shape", weights->shape.sizes, weights->shape.rank);
  json_string(json, "dtype", "float32");
  json_close(json, '}');
}

bool write_tfjs_topology(FILE *out, const struct model *model) {
  struct json json = {.out = out};
  json_open(&json, NULL, '{');
  json_string(&json, "format", "layers-model");
  json_string(&json, "convertedBy", "tfc " TFC_VERSION);
  json_open(&json, "modelTopology", '{');
  json_string(&json, "keras_version", "2.15.0");
  json_string(&json, "backend", "tensorflow");
  write_sequential(&json, "model_config", model, false);
  json_close(&json, '}');
  json_open(&json, "weightsManifest", '[');
  json_open(&json, NULL, '{');
  json_open(&json, "paths", '[');
  json_string(&json, NULL, TFJS_WEIGHTS_FILE);
  json_close(&json, ']');
  json_open(&json, "weights", '[');
  LIST_EACH (layer, model->layers) {
    list_weights(&json, layer, "kernel", &layer->kernel);
    list_weights(&json, layer, "bias", &layer->bias);
  }
  json_close(&json, ']');
  json_close(&json, '}');
  json_close(&json, ']');
  json_close(&json, '}');
  return true;
}

bool write_tfjs_weights(FILE *out, const struct model *model) {
  LIST_EACH (layer, model->layers) {
    if (!layer->kernel.values)
      continue;
    fwrite(layer->kernel.values, sizeof(float), layer->kernel.count, out);
    fwrite(layer->bias.values, sizeof(float), layer->bias.count, out);
  }
  return true;
}

bool write_keras(FILE *out, const struct model *model) {
  char path[PATH_MAX], *config = NULL;
  size_t size;
  bool is_built = command_find_library(path, "libtfckeras.so");
  void *library = is_built ? dlopen(path, RTLD_NOW) : NULL;
  keras_packer *pack = library ? (keras_packer *)dlsym(library, KERAS_PACK_NAME) : NULL;
  if (!pack)
    return !cli_error("cannot write Keras models (%s); install libhdf5-dev, libzip-dev and "
                      "pkg-config, and build tfc again",
                      is_built ? dlerror() : "there is no libtfckeras.so beside tfc");
  FILE *text = open_memstream(&config, &size);
  if (text)
    write_sequential(&(struct json){.out = text}, NULL, model, true);
  const char *fault = text && !fclose(text) ? pack(out, model, config) : "out of memory";
  free(config);
  return !fault || !cli_error("cannot make the Keras file: %s", fault);
}
