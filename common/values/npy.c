#include "common/values/npy.h"

#include "common/base/text.h"

#include <inttypes.h>
#include <stdlib.h>

static void write_header(struct npy_file *file, const char *descriptor, const struct dense *dense) {
  struct text text = TEXT_OVER(file->header);
  text_addf(&text, NPY_MAGIC "\x01...{'descr': '%s', 'fortran_order': False, 'shape': (",
            descriptor);
  for (uint32_t axis = 0; axis < dense->rank; axis++)
    text_addf(&text, "%" PRId64 ",", dense->shape[axis]);
  text_add(&text, ")}");
  while (text.length % 64 != 63)
    text_add(&text, " ");
  text_add(&text, "\n");
  file->header[7] = 0;
  file->header[8] = (char)((text.length - NPY_PREAMBLE_BYTES) & 0xff);
  file->header[9] = (char)((text.length - NPY_PREAMBLE_BYTES) >> 8);
  file->header_bytes = text.length;
}

static float *widen(const struct dense *dense, size_t numbers) {
  enum dtype part = dtype_info(dense->dtype)->part_type;
  float *wide = malloc(numbers * sizeof *wide + 1);
  for (size_t i = 0; wide && i < numbers; i++)
    wide[i] = (float)dtype_read(part, (const char *)dense->data + i * dtype_info(part)->size);
  return wide;
}

bool npy_encode(struct npy_file *file, const struct dense *dense) {
  const struct dtype_info *type = dtype_info(dense->dtype);
  size_t elements = shape_elements(dense->shape, dense->rank);
  file->data = dense->data;
  file->widened = NULL;
  if (!type->numpy) {
    file->data = file->widened = widen(dense, elements * type->parts);
    if (!file->widened)
      return false;
    type = dtype_info(type->parts == 2 ? DTYPE_COMPLEX64 : DTYPE_F32);
  }
  write_header(file, type->numpy, dense);
  file->data_bytes = elements * type->size;
  return true;
}
