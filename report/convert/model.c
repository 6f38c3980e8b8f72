#include "report/convert/model.h"

#include "common/base/text.h"
#include "report/cli/cli.h"
#include "report/convert/layers.h"
#include "report/convert/shapes.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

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

size_t model_add(struct model *model, struct layer layer, const char *scope) {
  const char *type = layer_type_name(layer.kind);
  bool has_scope = isalpha((unsigned char)*scope);
  set_name(layer.name, scope, type);
  struct text name = {layer.name, strlen(layer.name), sizeof layer.name};
  if (has_scope && layer.kind != LAYER_DENSE && layer.kind != LAYER_CONV)
    text_addf(&name, "_%s", type);
  while (is_taken(model, layer.name) && name.length + 8 < sizeof layer.name)
    text_addf(&name, "_%zu", model->layers.count - 1);
  *LIST_ADD(model->layers) = layer;
  return model->layers.count - 1;
}

static bool add_input(struct model *model, const struct stored_model *stored) {
  struct layer input = {LAYER_INPUT, .type = stored->takes_integers ? ELEMENT_INT : ELEMENT_FLOAT,
                        .output = {stored->input_rank + 1, {-1}}};
  bool fits = stored->input_rank >= 1 && stored->input_rank < MODEL_MAX_RANK;
  for (int axis = 0; fits && axis < stored->input_rank; axis++) {
    input.output.sizes[axis + 1] = stored->input_shape[axis];
    fits = stored->input_shape[axis] >= 1 && stored->input_shape[axis] <= MAX_SIDE;
  }
  if (!fits || count_elements(&input.output) < 0)
    return !cli_error("the model's input must have 2 to 5 axes, each of 1 to 16 million elements, "
                      "and under 2 billion elements in an example");
  memcpy(input.name, model->input_name, sizeof input.name);
  *LIST_ADD(model->layers) = input;
  return true;
}

bool model_make(struct model *model, const struct checkpoint_file *file, const char *format) {
  const struct stored_model *stored = &file->model;
  if (!stored->layer_count)
    return !cli_error(
        "the checkpoint holds no layers; call tfc_checkpoint_set_model before saving");
  set_name(model->input_name, stored->input_name, "input");
  set_name(model->output_name, stored->output_name, "output");
  if (!strcmp(model->input_name, model->output_name))
    memcpy(model->output_name + strlen(model->output_name), "_out", sizeof "_out");
  if (!add_input(model, stored))
    return false;
  struct builder builder = {.model = model, .file = file};
  for (size_t number = 1; number <= stored->layer_count; number++) {
    const struct stored_layer *layer = &stored->layers[number - 1];
    const char *fault = take_layer(&builder, number);
    if (fault)
      return !cli_error("cannot convert layer %zu, %.80s%s%.80s, to %s: %s", number, layer->type,
                        *layer->name ? " in " : "", layer->name, format, fault);
  }
  return layer_has_batch(model_output(model)) ||
         !cli_error("the model's output does not depend on its input; compute it with tfc's ops");
}

bool model_is_chain(const struct model *model) {
  for (size_t i = 1; i < model->layers.count; i++) {
    const struct layer *layer = &model->layers.items[i];
    if (layer->kind > LAYER_INPUT || layer->inputs[0] != i - 1)
      return false;
  }
  return model->layers.items[0].type == ELEMENT_FLOAT;
}

struct settings layer_settings(const struct layer *layer) {
  int32_t p = layer->padding, rank = layer->output.rank;
  struct settings each_axis = {.shape = {1, {rank}}, .count = rank};
  switch (layer->kind) {
  case LAYER_PAD:
    return (struct settings){"paddings", {2, {4, 2}}, {0, 0, p, p, p, p, 0, 0}, 8};
  case LAYER_MEAN:
    return (struct settings){"axes", {1, {1}}, {rank - 1}, 1};
  case LAYER_FLATTEN:
  case LAYER_RESHAPE:
    each_axis.name = "shape";
    for (int axis = 0; axis < rank; axis++)
      each_axis.values[axis] = (int32_t)layer->output.sizes[axis];
    return each_axis;
  case LAYER_PERMUTE:
    each_axis.name = "order";
    memcpy(each_axis.values, layer->order, sizeof layer->order);
    return each_axis;
  default:
    return each_axis;
  }
}

void model_free(struct model *model) {
  LIST_EACH (layer, model->layers) {
    free(layer->kernel.values);
    free(layer->bias.values);
  }
  free(model->layers.items);
}
