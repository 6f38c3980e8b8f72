#include "runtime/io/checkpoint_file.h"

#include <stdlib.h>
#include <string.h>

static int compare_names(const void *a, const void *b) {
  return strcmp(((const struct stored_tensor *)a)->name, ((const struct stored_tensor *)b)->name);
}

void checkpoint_file_sort(struct checkpoint_file *file) {
  qsort(file->tensors, file->count, sizeof *file->tensors, compare_names);
}

const struct stored_tensor *checkpoint_file_find(const struct checkpoint_file *file,
                                                 const char *name) {
  return bsearch(&(struct stored_tensor){.name = name}, file->tensors, file->count,
                 sizeof *file->tensors, compare_names);
}
