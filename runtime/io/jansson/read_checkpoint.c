#include "runtime/io/jansson/layout.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOREIGN "; name one that tfc_checkpoint_save or `train --save` wrote"
#define DAMAGED "; copy it again, or use an earlier one"

struct reader {
  struct checkpoint_file *file;
  const char *path;
  char *error;
  int fd;
  uint64_t data_bytes;
  long version;
};

__attribute__((format(printf, 2, 3))) static void explain(struct reader *reader, const char *format,
                                                          ...) {
  int used = snprintf(reader->error, CHECKPOINT_ERROR_BYTES, "%.200s ", reader->path);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(reader->error + used, CHECKPOINT_ERROR_BYTES - used, format, arguments);
  va_end(arguments);
  for (unsigned char *at = (unsigned char *)reader->error; *at; at++)
    if (*at < ' ' || *at == 0x7f || (*at == 0xc2 && at[1] < 0xa0))
      *at = '?';
}
#define REFUSE(...) (explain(__VA_ARGS__), false)

static bool read_exactly(struct reader *reader, void *to, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t got = read(reader->fd, (char *)to + done, size - done);
    if (got <= 0 && !(got < 0 && errno == EINTR))
      return REFUSE(reader, "cannot be read: %s", got ? strerror(errno) : "it is cut short");
    done += got > 0 ? got : 0;
  }
  return true;
}

static bool read_header(struct reader *reader, uint64_t file_bytes) {
  uint64_t length = 0;
  char first = 0;
  if (file_bytes <= sizeof length)
    return REFUSE(reader, "is cut short, at %" PRIu64 " bytes" DAMAGED, file_bytes);
  if (!read_exactly(reader, &length, sizeof length))
    return false;
  if (pread(reader->fd, &first, 1, sizeof length) != 1 || first != '{')
    return REFUSE(reader, "is not a safetensors file" FOREIGN);
  if (length > MAX_HEADER_BYTES)
    return REFUSE(reader, "claims a header of %" PRIu64 " bytes, and the limit is 16 MB" FOREIGN,
                  length);
  if (length > file_bytes - sizeof length)
    return REFUSE(reader, "is cut short inside its header" DAMAGED);
  reader->data_bytes = file_bytes - sizeof length - length;
  char *text = malloc(length + 1);
  json_error_t fault = {.text = "out of memory"};
  if (text && read_exactly(reader, text, length))
    reader->file->header = json_loadb(text, length, JSON_REJECT_DUPLICATES, &fault);
  free(text);
  return reader->file->header || REFUSE(reader, "has a damaged header (%s)" DAMAGED, fault.text);
}

static const char *metadata(const struct checkpoint_file *file, const char *key) {
  return json_string_value(json_object_get(json_object_get(file->header, METADATA_KEY), key));
}

static bool check_version(struct reader *reader) {
  const char *text = metadata(reader->file, VERSION_KEY);
  reader->version = text ? strtol(text, NULL, 10) : 0;
  if (reader->version < 1)
    return REFUSE(reader, "holds tensors, but is not a checkpoint of tfc" FOREIGN);
  return reader->version <= CHECKPOINT_VERSION ||
         REFUSE(reader, "is in checkpoint format %ld, and this tfc reads up to %d; upgrade tfc",
                reader->version, CHECKPOINT_VERSION);
}

/* Returns the number of elements, or -1. */
static int64_t read_shape(const json_t *list, int64_t *shape, int *rank) {
  int64_t count = 1;
  if (!json_is_array(list) || json_array_size(list) > CHECKPOINT_MAX_RANK)
    return -1;
  *rank = (int)json_array_size(list);
  for (int axis = 0; axis < *rank; axis++) {
    const json_t *size = json_array_get(list, axis);
    shape[axis] = json_is_integer(size) ? json_integer_value(size) : -1;
    if (shape[axis] < 0 || __builtin_mul_overflow(count, shape[axis], &count))
      return -1;
  }
  return count;
}

/* Until the data is read, `data` holds an offset. */
static bool read_entry(struct reader *reader, struct stored_tensor *tensor, json_t *entry) {
  const char *type;
  json_t *shape;
  json_int_t start, end;
  int64_t count = -1;
  if (!json_unpack(entry, "{ss so s[II!]}", "dtype", &type, "shape", &shape, "data_offsets", &start,
                   &end))
    count = read_shape(shape, tensor->shape, &tensor->rank);
  if (count < 0 || start < 0 || end < start)
    return REFUSE(reader, "has no valid type, shape or place for %.80s" DAMAGED, tensor->name);
  while (tensor->type < STORED_OTHER && strcmp(type, stored_types[tensor->type].name) != 0)
    tensor->type++;
  tensor->data = (const void *)(uintptr_t)start;
  tensor->bytes = end - start;
  size_t size = tensor->type < STORED_OTHER ? stored_types[tensor->type].size : 0;
  if (size && (tensor->bytes % size || tensor->bytes / size != (uint64_t)count))
    return REFUSE(reader, "gives %.80s a shape that does not fit its %zu bytes" DAMAGED,
                  tensor->name, tensor->bytes);
  return (uint64_t)end <= reader->data_bytes ||
         REFUSE(reader, "is cut short: %.80s ends %" PRIu64 " bytes past its end" DAMAGED,
                tensor->name, (uint64_t)end - reader->data_bytes);
}

static int compare_places(const void *left, const void *right) {
  const struct stored_tensor *a = left, *b = right;
  uintptr_t first = a->data == b->data ? a->bytes : (uintptr_t)a->data;
  uintptr_t second = a->data == b->data ? b->bytes : (uintptr_t)b->data;
  return (first > second) - (first < second);
}

static bool read_tensors(struct reader *reader) {
  struct checkpoint_file *file = reader->file;
  const char *name;
  json_t *entry;
  uint64_t used = 0;
  if (!(file->tensors = calloc(json_object_size(file->header), sizeof *file->tensors)))
    return REFUSE(reader, "does not fit in memory");
  json_object_foreach(file->header, name, entry) {
    if (!strcmp(name, METADATA_KEY))
      continue;
    file->tensors[file->count].name = name;
    if (!read_entry(reader, &file->tensors[file->count++], entry))
      return false;
  }
  qsort(file->tensors, file->count, sizeof *file->tensors, compare_places);
  for (size_t i = 0; i < file->count; used += file->tensors[i++].bytes)
    if ((uintptr_t)file->tensors[i].data != used)
      return REFUSE(reader, "has a gap or an overlap before %.80s" DAMAGED, file->tensors[i].name);
  if (used != reader->data_bytes)
    return REFUSE(reader, "is too long, by %" PRIu64 " bytes" DAMAGED, reader->data_bytes - used);
  uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
  if (used > memory / 2 || !(file->bytes = malloc(used + 1)))
    return REFUSE(reader, "holds %" PRIu64 " MB, which is too much for this machine's memory",
                  used / 1000000);
  for (size_t i = 0; i < file->count; i++)
    file->tensors[i].data = (char *)file->bytes + (uintptr_t)file->tensors[i].data;
  checkpoint_file_sort(file);
  return read_exactly(reader, file->bytes, used);
}

static bool check_data(struct reader *reader) {
  if (reader->version < FIRST_VERSION_WITH_CHECKSUM)
    return true;
  const char *saved = metadata(reader->file, CHECKSUM_KEY);
  if (!saved)
    return REFUSE(reader, "has lost its checksum" DAMAGED);
  struct checksum found = checkpoint_checksum(reader->file);
  return !strcmp(found.digits, saved) ||
         REFUSE(reader,
                "is damaged: its tensors have checksum %s, but were saved with %.16s" DAMAGED,
                found.digits, saved);
}

static bool read_list(const json_t *list, struct stored_list *to) {
  if (!json_is_array(list) || json_array_size(list) > CHECKPOINT_MAX_RANK)
    return !list;
  for (to->count = 0; (size_t)to->count < json_array_size(list); to->count++) {
    const json_t *item = json_array_get(list, to->count);
    if (!json_is_integer(item))
      return false;
    to->items[to->count] = json_integer_value(item);
  }
  return true;
}

static bool read_layer(json_t *layer, struct stored_layer *at, size_t earlier) {
  json_t *inputs = NULL, *numbers = NULL;
  at->inputs = (struct stored_list){1, {(int64_t)earlier}};
  return !json_unpack(layer, "{ss ss s?s s?s s?i s?i s?i s?o s?o s?F}", "type", &at->type, "name",
                      &at->name, "weight", &at->weight, "bias", &at->bias, "size", &at->size,
                      "stride", &at->stride, "padding", &at->padding, "inputs", &inputs, "numbers",
                      &numbers, "epsilon", &at->epsilon) &&
         read_list(inputs, &at->inputs) && read_list(numbers, &at->numbers);
}

static bool read_model(struct reader *reader) {
  struct stored_model *model = &reader->file->model;
  const char *text = metadata(reader->file, ARCHITECTURE_KEY);
  json_t *shape, *layers;
  if (!text)
    return true;
  reader->file->architecture = json_loads(text, 0, NULL);
  bool is_valid =
      !json_unpack(reader->file->architecture, "{ss so ss so}", "input", &model->input_name,
                   "input_shape", &shape, "output", &model->output_name, "layers", &layers) &&
      read_shape(shape, model->input_shape, &model->input_rank) >= 0 && json_is_array(layers) &&
      json_array_size(layers) <= CHECKPOINT_MAX_LAYERS &&
      (model->layers = calloc(json_array_size(layers) + 1, sizeof *model->layers));
  model->takes_integers =
      json_is_true(json_object_get(reader->file->architecture, "integer_input"));
  for (size_t i = 0; is_valid && i < json_array_size(layers); model->layer_count = ++i)
    is_valid = read_layer(json_array_get(layers, i), &model->layers[i], i);
  return is_valid || REFUSE(reader, "has a damaged architecture" DAMAGED);
}

bool checkpoint_file_read(struct checkpoint_file *file, const char *path,
                          char error[CHECKPOINT_ERROR_BYTES]) {
  struct reader reader = {file, path, error, .fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status;
  bool is_read = false;
  *file = (struct checkpoint_file){0};
  if (reader.fd < 0 || fstat(reader.fd, &status))
    explain(&reader, "cannot be opened: %s" FOREIGN, strerror(errno));
  else if (!S_ISREG(status.st_mode))
    explain(&reader, "is not a regular file" FOREIGN);
  else
    is_read = read_header(&reader, status.st_size) && check_version(&reader) &&
              read_model(&reader) && read_tensors(&reader) && check_data(&reader);
  if (reader.fd >= 0)
    close(reader.fd);
  if (!is_read)
    checkpoint_file_free(file);
  return is_read;
}

void checkpoint_file_free(struct checkpoint_file *file) {
  json_decref(file->header);
  json_decref(file->architecture);
  free(file->bytes);
  free(file->tensors);
  free(file->model.layers);
  *file = (struct checkpoint_file){0};
}
