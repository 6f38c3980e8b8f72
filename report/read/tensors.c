#include "report/read/tensors.h"

#include "common/base/system.h"
#include "report/read/node_names.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_TENSOR_BYTES ((uint64_t)4 << 30)

static bool parse_header(const char *header, struct dense *dense) {
  const char *type = strstr(header, "'descr': '"), *at = strstr(header, "'shape': (");
  if (!type || !at || !strstr(header, "'fortran_order': False"))
    return false;
  type += strlen("'descr': '");
  at += strlen("'shape': (");
  *dense = (struct dense){0};
  for (enum dtype dtype = 0; dtype < DTYPE_COUNT; dtype++) {
    const char *known = dtype_table[dtype].numpy;
    if (known && starts_with(type, known) && type[strlen(known)] == '\'')
      dense->dtype = dtype;
  }
  for (double length; take_number(&at, &length); take_token(&at, ",")) {
    if (dense->rank == MAX_RANK || length > (double)MAX_TENSOR_BYTES)
      return false;
    dense->shape[dense->rank++] = (int64_t)length;
  }
  return dense->dtype && take_token(&at, ")") &&
         shape_elements(dense->shape, dense->rank) <= MAX_TENSOR_BYTES &&
         dense_bytes(dense) <= MAX_TENSOR_BYTES;
}

static bool read_tensor(int fd, struct dense *dense) {
  uint8_t preamble[NPY_PREAMBLE_BYTES];
  char header[1024] = "";
  struct stat status;
  if (read_all(fd, preamble, sizeof preamble) != sizeof preamble ||
      memcmp(preamble, NPY_MAGIC "\x01", sizeof NPY_MAGIC) != 0)
    return false;
  ssize_t size = preamble[8] | preamble[9] << 8;
  if (size >= (ssize_t)sizeof header || read_all(fd, header, size) != size ||
      !parse_header(header, dense) || fstat(fd, &status) ||
      (uint64_t)status.st_size != sizeof preamble + size + dense_bytes(dense))
    return false;
  void *data = allocate(dense_bytes(dense));
  dense->data = data;
  if (read_all(fd, data, dense_bytes(dense)) == (ssize_t)dense_bytes(dense))
    return true;
  free(data);
  return false;
}

bool tensor_read_file(struct dense *dense, const char *folder, const char *name) {
  char path[PATH_MAX];
  bool is_inside = !starts_with(name, "../") && !strstr(name, "/../");
  int fd = is_inside && join_path(path, folder, name) ? open_regular_file(path) : -1;
  if (fd < 0)
    return false;
  bool is_read = read_tensor(fd, dense);
  close(fd);
  return is_read;
}

bool tensor_read_watched(struct dense *dense, const struct process *process,
                         struct tensor_key key) {
  char folder[PATH_MAX], name[WATCH_FILE_BYTES];
  watch_file_name(name, key);
  return join_path(folder, process->folder, WATCH_FOLDER) && tensor_read_file(dense, folder, name);
}

struct filter_subject tensor_subject(struct process *process, const struct traced_op *op,
                                     uint32_t slot, struct text name) {
  const struct traced_tensor *tensor = &op_outputs(op)[slot];
  const struct frame *source = process_source(process, op->site);
  const char *scope = process_name(process, op->scope), *type = process_name(process, op->name);
  text_add_traced_name(&name, process, op);
  return (struct filter_subject){
      .name = name.data,
      .label = process_name(process, tensor->label),
      .op = type,
      .scope = scope,
      .file = source->file,
      .function = source->function,
      .line = source->line,
      .phase = op->phase,
      .step = op->step,
      .dtype = tensor->dtype,
      .device = tensor->device,
      .rank = tensor->rank,
      .shape = tensor->shape,
      .knowledge = tensor->knowledge,
      .classes = tensor->classes,
      .absmax = tensor->absmax,
  };
}

bool same_shape(const int64_t *a, uint32_t a_rank, const int64_t *b, uint32_t b_rank) {
  return a_rank == b_rank && !memcmp(a, b, a_rank * sizeof *a);
}

void text_add_tensor_type(struct text *text, const struct traced_tensor *tensor) {
  text_add(text, dtype_info(tensor->dtype)->name);
  text_add_list(text, tensor->shape, tensor->rank);
}

void text_add_health(struct text *text, const struct traced_tensor *tensor) {
  static const char *const names[] = {"NaN", "Inf", "-Inf"};
  const char *lead = "has ";
  for (size_t bit = 0; bit < ARRAY_LENGTH(names); bit++) {
    if (tensor->classes >> bit & 1) {
      text_addf(text, "%s%s", lead, names[bit]);
      lead = ", ";
    }
  }
  if (!tensor->classes && tensor->knowledge >= KNOWN_BOUND) {
    text_add(text, tensor->knowledge == KNOWN_BOUND ? "absmax <= " : "absmax ");
    text_add_number(text, tensor->absmax);
  } else if (!tensor->classes && tensor->knowledge) {
    text_add(text, "finite");
  }
}
