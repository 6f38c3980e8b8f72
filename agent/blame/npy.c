#include "agent/blame/npy.h"

#include "agent/locks.h"
#include "agent/trace/store.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define PREAMBLE_BYTES 10 /* magic, version 1.0, and the length of the rest of the header */

static size_t write_header(char *header, size_t capacity, const char *descriptor,
                           const struct operand_facts *facts) {
  struct text text = text_over(header, capacity);
  text_addf(&text, "\x93NUMPY\x01...{'descr': '%s', 'fortran_order': False, 'shape': (",
            descriptor);
  for (uint32_t axis = 0; axis < facts->rank; axis++)
    text_addf(&text, "%" PRId64 ",", facts->shape[axis]);
  text_add(&text, ")}");
  while (text.length % 64 != 63)
    text_add(&text, " ");
  text_add(&text, "\n");
  header[7] = 0;
  header[8] = (char)((text.length - PREAMBLE_BYTES) & 0xff);
  header[9] = (char)((text.length - PREAMBLE_BYTES) >> 8);
  return text.length;
}

/* NumPy lacks bfloat16 and the 8-bit floats, and float32 holds all their values exactly. */
static float *widen(const struct witness *witness, size_t numbers) {
  enum dtype part = dtype_info(witness->facts.dtype)->part_type;
  float *wide = malloc(numbers * sizeof *wide + 1);
  for (size_t i = 0; wide && i < numbers; i++)
    wide[i] = (float)dtype_read(part, (const char *)witness->snapshot + i * dtype_info(part)->size);
  return wide;
}

static bool save(const char *folder, const char *name, const struct witness *witness) {
  const struct dtype_info *type = dtype_info(witness->facts.dtype);
  size_t elements = 1;
  for (uint32_t axis = 0; axis < witness->facts.rank; axis++)
    elements *= witness->facts.shape[axis];
  float *wide = type->numpy ? NULL : widen(witness, elements * type->parts);
  if (!type->numpy && !wide)
    return false;
  if (wide)
    type = dtype_info(type->parts == 2 ? DTYPE_COMPLEX64 : DTYPE_F32);
  char header[640];
  size_t header_bytes = write_header(header, sizeof header, type->numpy, &witness->facts);
  lock_take(LOCK_TRACE);
  bool saved = store_tensor(folder, name, header, header_bytes, wide ? wide : witness->snapshot,
                            elements * type->size);
  lock_drop(LOCK_TRACE);
  free(wide);
  return saved;
}

void npy_save_operands(struct finding *finding, const struct evidence *evidence) {
  static char files[FINDING_MAX_INPUTS + 1][NAME_MAX + 80];
  char folder[32], name[32];
  snprintf(folder, sizeof folder, "finding-%" PRIu32, finding->number);
  for (uint32_t i = 0; evidence && i <= evidence->input_count; i++) {
    bool is_input = i < evidence->input_count;
    const struct witness *witness = is_input ? &evidence->inputs[i] : &evidence->output;
    struct finding_operand *operand = is_input ? &finding->inputs[i] : &finding->output;
    snprintf(name, sizeof name, is_input ? "input%" PRIu32 ".npy" : "output.npy", i);
    if (!witness->snapshot || !save(folder, name, witness))
      continue;
    struct text file = TEXT_OVER(files[i]);
    text_addf(&file, "%s/%s/%s", base_name(store_folder()), folder, name);
    operand->file = files[i];
    operand->facts.keeping = KEPT_SAVED;
  }
}
