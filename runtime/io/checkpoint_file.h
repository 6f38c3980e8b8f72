/* A checkpoint on disk. docs/models.md is the specification. It needs Jansson and zlib. */
#ifndef RUNTIME_IO_CHECKPOINT_FILE_H
#define RUNTIME_IO_CHECKPOINT_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CHECKPOINT_VERSION 2
#define CHECKPOINT_MAX_RANK 8
#define CHECKPOINT_MAX_LAYERS 4096
#define CHECKPOINT_ERROR_BYTES 600

enum stored_type { STORED_F32, STORED_F64, STORED_I64, STORED_OTHER };

struct stored_tensor {
  const char *name;
  enum stored_type type;
  int rank;
  int64_t shape[CHECKPOINT_MAX_RANK];
  const void *data; /* aligned for its type, unless the file has been through another writer */
  size_t bytes;
};

struct stored_list {
  int count;
  int64_t items[CHECKPOINT_MAX_RANK];
};

/* `type` is "dense", "flatten", "constant" or the name of an op of the runtime. */
struct stored_layer {
  const char *type, *name;
  const char *weight, *bias; /* names of tensors, or NULL */
  int size, stride, padding;
  struct stored_list inputs;  /* layers count from 1, and 0 is the model's input */
  struct stored_list numbers; /* a reshape's sizes; a permute's order; a slice's range */
  double epsilon;
};

struct stored_model {
  const char *input_name, *output_name;
  bool takes_integers;
  int input_rank; /* without the batch */
  int64_t input_shape[CHECKPOINT_MAX_RANK];
  struct stored_layer *layers; /* NULL if no model was noted */
  size_t layer_count;
};

struct checkpoint_file {
  struct stored_tensor *tensors;
  size_t count;
  struct stored_model model;
  void *header, *architecture, *bytes; /* the reader's own */
};

/* On failure both say why and what to do, and leave nothing to free. */
bool checkpoint_file_write(const struct checkpoint_file *file, const char *path,
                           char error[CHECKPOINT_ERROR_BYTES]);
bool checkpoint_file_read(struct checkpoint_file *file, const char *path,
                          char error[CHECKPOINT_ERROR_BYTES]);
/* For a file that was read. */
void checkpoint_file_free(struct checkpoint_file *file);

/* Finding needs the tensors sorted by name, as reading leaves them. */
void checkpoint_file_sort(struct checkpoint_file *file);
const struct stored_tensor *checkpoint_file_find(const struct checkpoint_file *file,
                                                 const char *name);

#endif
