/* A checkpoint's architecture, checked and with every shape worked out, for the writers. */
#ifndef REPORT_CONVERT_MODEL_H
#define REPORT_CONVERT_MODEL_H

#include "report/base/memory.h"
#include "runtime/io/checkpoint_file.h"

#include <stdio.h>

#define MODEL_MAX_RANK 5
#define MODEL_NAME_BYTES 96
#define LAYER_MAX_INPUTS 3

enum layer_kind {
  LAYER_DENSE,
  LAYER_CONV,
  LAYER_MAX_POOL,
  LAYER_AVERAGE_POOL,
  LAYER_FLATTEN,
  LAYER_RELU,
  LAYER_TANH,
  LAYER_SIGMOID,
  LAYER_SOFTMAX,
  LAYER_LOG_SOFTMAX,
  LAYER_PAD, /* before a convolution whose padding is neither SAME nor VALID */
  LAYER_INPUT,
  /* A chain has only the kinds above. */
  LAYER_CONSTANT,
  LAYER_ADD,
  LAYER_SUB,
  LAYER_MUL,
  LAYER_DIV,
  LAYER_WHERE,
  LAYER_MATMUL,
  LAYER_RESHAPE,
  LAYER_PERMUTE,
  LAYER_GATHER,
  /* Only in a model that keeps whole layers. */
  LAYER_EMBEDDING,
  LAYER_NORM,
  LAYER_GELU,
  /* Only in one that does not. */
  LAYER_MEAN, /* over the last axis, which stays */
  LAYER_RSQRT,
  LAYER_KINDS,
};

enum element_type { ELEMENT_FLOAT, ELEMENT_INT, ELEMENT_BOOL };

/* The batch is -1, and can only be first. */
struct dimensions {
  int rank;
  int64_t sizes[MODEL_MAX_RANK];
};

/* Kernels are [in, out] or [rows, columns, in, out]. */
struct weights {
  struct dimensions shape;
  void *values; /* float, except in a constant: int32_t or bool, if that is its type */
  size_t count;
};

struct layer {
  enum layer_kind kind;
  char name[MODEL_NAME_BYTES];                  /* distinct, and valid in every format */
  size_t inputs[LAYER_MAX_INPUTS], input_count; /* indices of earlier layers */
  struct weights kernel, bias; /* dense and conv2d always have a bias, of zeros if need be */
  int size, stride, padding;
  int axis;                      /* gather */
  int32_t order[MODEL_MAX_RANK]; /* permute */
  double epsilon;
  bool keeps_size; /* SAME, and not VALID */
  enum element_type type;
  struct dimensions output;
};

struct model {
  char input_name[MODEL_NAME_BYTES], output_name[MODEL_NAME_BYTES];
  LIST(struct layer) layers; /* the input first, and the output last */
  bool quantizes;
  bool keeps_whole_layers; /* Keras has layers that the other formats spell out */
};

/* Returns false after printing an error, in which `format` is named. */
bool model_make(struct model *model, const struct checkpoint_file *file, const char *format);
void model_free(struct model *model);
/* Adds a layer under a name of its own, made from `scope`. Returns its index. */
size_t model_add(struct model *model, struct layer layer, const char *scope);
bool model_is_chain(const struct model *model);

static inline size_t element_size(enum element_type type) {
  return type == ELEMENT_BOOL ? 1 : 4;
}

static inline bool layer_has_batch(const struct layer *layer) {
  return layer->output.rank > 0 && layer->output.sizes[0] < 0;
}

static inline const struct layer *model_output(const struct model *model) {
  return &model->layers.items[model->layers.count - 1];
}

/* The integers that TensorFlow and TFLite take as a last operand, such as a reshape's sizes. */
struct settings {
  const char *name; /* NULL if the layer has none */
  struct dimensions shape;
  int32_t values[8];
  size_t count;
};
struct settings layer_settings(const struct layer *layer);

/* Each writes one file, and returns false after printing an error. */
bool write_saved_model(FILE *out, const struct model *model);
bool write_tflite(FILE *out, const struct model *model);
bool write_tfjs_layers(FILE *out, const struct model *model); /* for a chain */
bool write_tfjs_layer_weights(FILE *out, const struct model *model);
bool write_tfjs_graph(FILE *out, const struct model *model);
bool write_tfjs_graph_weights(FILE *out, const struct model *model);
bool write_keras(FILE *out, const struct model *model);

#define TFJS_WEIGHTS_FILE "weights.bin"

/* What libtfckeras.so exports. `layers` are in Keras's order. It returns NULL, or what went wrong.
 */
#define KERAS_PACK_NAME "tfc_keras_pack_2"
typedef const char *keras_packer(FILE *out, const struct layer *const *layers, size_t count,
                                 const char *config);

#endif
