/* A checkpoint's architecture, checked and with every shape worked out, for the writers. */
#ifndef REPORT_CONVERT_MODEL_H
#define REPORT_CONVERT_MODEL_H

#include "report/base/memory.h"
#include "runtime/io/checkpoint_file.h"

#include <stdio.h>

#define MODEL_MAX_RANK 4
#define MODEL_NAME_BYTES 96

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
  LAYER_KINDS,
};

struct dimensions {
  int rank;
  int64_t sizes[MODEL_MAX_RANK];
};

/* Kernels are [in, out] or [rows, columns, in, out]. */
struct weights {
  struct dimensions shape;
  float *values;
  size_t count;
};

struct layer {
  enum layer_kind kind;
  char name[MODEL_NAME_BYTES]; /* distinct, and valid in every format */
  struct weights kernel, bias; /* a layer with a kernel has a bias, of zeros if need be */
  int size, stride, padding;
  bool keeps_size;          /* SAME, and not VALID */
  struct dimensions output; /* the batch is -1 */
};

struct model {
  char input_name[MODEL_NAME_BYTES], output_name[MODEL_NAME_BYTES];
  struct dimensions input;
  LIST(struct layer) layers; /* at least one */
  bool quantizes;
};

/* Returns false after printing an error, in which `format` is named. */
bool model_make(struct model *model, const struct checkpoint_file *file, const char *format);
void model_free(struct model *model);

/* Each writes one file, and returns false after printing an error. */
bool write_saved_model(FILE *out, const struct model *model);
bool write_tflite(FILE *out, const struct model *model);
bool write_tfjs_topology(FILE *out, const struct model *model);
bool write_tfjs_weights(FILE *out, const struct model *model);
bool write_keras(FILE *out, const struct model *model);

#define TFJS_WEIGHTS_FILE "weights.bin"

/* What libtfckeras.so exports. It returns NULL, or what went wrong. */
#define KERAS_PACK_NAME "tfc_keras_pack_1"
typedef const char *keras_packer(FILE *out, const struct model *model, const char *config);

#endif
