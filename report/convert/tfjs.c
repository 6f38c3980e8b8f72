#include "report/convert/tfjs.h"

#include "common/base/text.h"
#include "report/cli/cli.h"
#include "report/convert/keras_config.h"

void tfjs_begin(struct json *json, const char *format) {
  json_open(json, NULL, '{');
  json_string(json, "format", format);
  json_string(json, "convertedBy", "tfc " TFC_VERSION);
  json_open(json, "modelTopology", '{');
}

void tfjs_begin_weights(struct json *json) {
  json_close(json, '}');
  json_open(json, "weightsManifest", '[');
  json_open(json, NULL, '{');
  json_open(json, "paths", '[');
  json_string(json, NULL, TFJS_WEIGHTS_FILE);
  json_close(json, ']');
  json_open(json, "weights", '[');
}

void tfjs_list_weights(struct json *json, const char *name, const int64_t *sizes, size_t rank,
                       const char *type) {
  json_open(json, NULL, '{');
  json_string(json, "name", name);
  json_integers(json, "shape", sizes, rank);
  json_string(json, "dtype", type);
  json_close(json, '}');
}

void tfjs_end(struct json *json) {
  json_close(json, ']');
  json_close(json, '}');
  json_close(json, ']');
  json_close(json, '}');
}

static void list_part(struct json *json, const struct layer *layer, const char *part,
                      const struct weights *weights) {
  if (weights->values)
    tfjs_list_weights(json, TEXT_OF(text_addf, "%s/%s", layer->name, part), weights->shape.sizes,
                      weights->shape.rank, "float32");
}

bool write_tfjs_layers(FILE *out, const struct model *model) {
  struct json json = {.out = out};
  tfjs_begin(&json, "layers-model");
  json_string(&json, "keras_version", "2.15.0");
  json_string(&json, "backend", "tensorflow");
  write_sequential(&json, "model_config", model, false);
  tfjs_begin_weights(&json);
  LIST_EACH (layer, model->layers) {
    list_part(&json, layer, "kernel", &layer->kernel);
    list_part(&json, layer, "bias", &layer->bias);
  }
  tfjs_end(&json);
  return true;
}

bool write_tfjs_layer_weights(FILE *out, const struct model *model) {
  LIST_EACH (layer, model->layers) {
    if (!layer->kernel.values)
      continue;
    fwrite(layer->kernel.values, sizeof(float), layer->kernel.count, out);
    fwrite(layer->bias.values, sizeof(float), layer->bias.count, out);
  }
  return true;
}
