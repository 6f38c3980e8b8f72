#include "agent/explain/npy.h"

#include "agent/base/locks.h"
#include "agent/trace/store.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool save(const char *folder, const char *name, const struct operand_evidence *operand) {
  struct dense dense = {operand->facts.dtype, operand->facts.rank, .data = operand->snapshot};
  struct npy_file file;
  memcpy(dense.shape, operand->facts.shape, sizeof dense.shape);
  if (!npy_encode(&file, &dense))
    return false;
  lock_take(LOCK_TRACE);
  bool saved = store_has_room_for_operand(file.header_bytes + file.data_bytes) &&
               store_tensor(folder, name, &file);
  lock_drop(LOCK_TRACE);
  free(file.widened);
  return saved;
}

void npy_save_operands(struct finding *finding, const struct evidence *evidence) {
  static char files[FINDING_MAX_INPUTS + 1][NAME_MAX + 80];
  char folder[32], name[32];
  snprintf(folder, sizeof folder, "finding-%" PRIu32, finding->number);
  for (uint32_t i = 0; evidence && i <= evidence->input_count; i++) {
    bool is_input = i < evidence->input_count;
    const struct operand_evidence *kept = is_input ? &evidence->inputs[i] : &evidence->output;
    struct finding_operand *operand = is_input ? &finding->inputs[i] : &finding->output;
    snprintf(name, sizeof name, is_input ? "input%" PRIu32 ".npy" : "output.npy", i);
    if (!kept->snapshot || !save(folder, name, kept))
      continue;
    struct text file = TEXT_OVER(files[i]);
    text_addf(&file, "%s/%s/%s", base_name(store_folder()), folder, name);
    operand->file = files[i];
    operand->facts.keeping = KEPT_SAVED;
  }
}
