#include "runtime/io/jansson/layout.h"
#include "runtime/io/new_file.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define TEXT_OF_NUMBER(number) #number
#define TEXT_OF_MACRO(macro) TEXT_OF_NUMBER(macro)

/* These give NULL on any failure, which Jansson's functions pass on. */

static json_t *list_of(const int64_t *numbers, int count) {
  json_t *list = json_array();
  for (int i = 0; i < count; i++)
    if (json_array_append_new(list, json_integer(numbers[i])))
      return json_decref(list), NULL;
  return list;
}

static json_t *layer_of(const struct stored_layer *at) {
  return json_pack("{ss ss ss* ss* si si si so so sf}", "type", at->type, "name", at->name,
                   "weight", at->weight, "bias", at->bias, "size", at->size, "stride", at->stride,
                   "padding", at->padding, "inputs", list_of(at->inputs.items, at->inputs.count),
                   "numbers", list_of(at->numbers.items, at->numbers.count), "epsilon",
                   at->epsilon);
}

static char *architecture_of(const struct stored_model *model) {
  json_t *layers = json_array();
  for (size_t i = 0; i < model->layer_count; i++)
    if (json_array_append_new(layers, layer_of(&model->layers[i])))
      return json_decref(layers), NULL;
  json_t *all = json_pack("{ss so sb ss so}", "input", model->input_name, "input_shape",
                          list_of(model->input_shape, model->input_rank), "integer_input",
                          model->takes_integers, "output", model->output_name, "layers", layers);
  char *text = json_dumps(all, JSON_COMPACT);
  json_decref(all);
  return text;
}

/* Wide types go first, so that every tensor is aligned. */
#define EACH_TENSOR(at, file)                                                                      \
  for (size_t size = 8; size >= 4; size /= 2)                                                      \
    for (const struct stored_tensor *(at) = (file)->tensors;                                       \
         (at) && (at) < (file)->tensors + (file)->count; (at)++)                                   \
      if (stored_types[(at)->type].size == size)

/* It sorts a copy, since the caller relies on the order of its list. */
static json_t *checksum_of(const struct checkpoint_file *file) {
  struct checkpoint_file sorted = {.tensors = calloc(file->count + 1, sizeof *file->tensors)};
  if (!sorted.tensors)
    return NULL;
  for (; sorted.count < file->count; sorted.count++)
    sorted.tensors[sorted.count] = file->tensors[sorted.count];
  checkpoint_file_sort(&sorted);
  struct checksum checksum = checkpoint_checksum(&sorted);
  free(sorted.tensors);
  return json_string(checksum.digits);
}

static char *header_of(const struct checkpoint_file *file) {
  char *architecture = file->model.layers ? architecture_of(&file->model) : NULL;
  json_t *header =
      json_pack("{s{ss so ss*}}", METADATA_KEY, VERSION_KEY, TEXT_OF_MACRO(CHECKPOINT_VERSION),
                CHECKSUM_KEY, checksum_of(file), ARCHITECTURE_KEY, architecture);
  bool has_failed = file->model.layers && !architecture;
  json_int_t offset = 0;
  EACH_TENSOR(at, file) {
    has_failed |=
        json_object_get(header, at->name) ||
        json_object_set_new(header, at->name,
                            json_pack("{ss so s[II]}", "dtype", stored_types[at->type].name,
                                      "shape", list_of(at->shape, at->rank), "data_offsets", offset,
                                      offset + (json_int_t)at->bytes));
    offset += (json_int_t)at->bytes;
  }
  char *text = has_failed ? NULL : json_dumps(header, JSON_COMPACT);
  json_decref(header);
  free(architecture);
  return text;
}

bool checkpoint_file_write(const struct checkpoint_file *file, const char *path,
                           char error[CHECKPOINT_ERROR_BYTES]) {
  struct new_file out;
  char *header = header_of(file);
  uint64_t length = header ? (strlen(header) + 7) / 8 * 8 : 0;
  if (!header || length > MAX_HEADER_BYTES) {
    snprintf(error, CHECKPOINT_ERROR_BYTES,
             "cannot describe the checkpoint; its names must be distinct, UTF-8, and under 16 MB "
             "in all");
    free(header);
    return false;
  }
  bool is_written = new_file_open(&out, path, 0666);
  if (is_written) {
    fwrite(&length, sizeof length, 1, out.stream);
    fprintf(out.stream, "%-*s", (int)length, header);
    EACH_TENSOR(at, file) {
      if (at->bytes)
        fwrite(at->data, 1, at->bytes, out.stream);
    }
    is_written = new_file_close(&out, true);
  }
  if (!is_written)
    snprintf(error, CHECKPOINT_ERROR_BYTES,
             "cannot write %.300s: %s; any earlier file is unchanged. Name a file in a folder that "
             "exists and has room",
             path, strerror(errno));
  free(header);
  return is_written;
}
