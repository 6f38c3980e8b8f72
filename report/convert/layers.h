/* Checks the layers of a checkpoint, and adds them to a model. */
#ifndef REPORT_CONVERT_LAYERS_H
#define REPORT_CONVERT_LAYERS_H

#include "report/convert/model.h"

#define MAX_SIDE (1 << 24)

struct builder {
  struct model *model;
  const struct checkpoint_file *file;
  size_t weight_bytes;
  /* By a stored layer's number, the index of the model's layer with the same output. */
  size_t indices[CHECKPOINT_MAX_LAYERS + 1];
};

const char *layer_type_name(enum layer_kind kind);

/* `number` counts from 1. Returns NULL, or what is wrong. */
const char *take_layer(struct builder *builder, size_t number);

#endif
