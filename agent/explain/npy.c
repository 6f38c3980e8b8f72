#include "agent/explain/npy.h"

#include "agent/base/locks.h"
#include "agent/trace/store.h"
#include "common/settings/options.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool save(const char *folder, const char *name, const struct dense *dense) {
  struct npy_file file;
  if (!npy_encode(&file, dense))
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
    struct dense dense = {kept->facts.dtype, kept->facts.rank, .data = kept->snapshot};
    memcpy(dense.shape, kept->facts.shape, sizeof dense.shape);
    if (!kept->snapshot || !save(folder, name, &dense))
      continue;
    struct text file = TEXT_OVER(files[i]);
    text_addf(&file, "%s/%s/%s", base_name(store_folder()), folder, name);
    operand->file = files[i];
    operand->facts.keeping = KEPT_SAVED;
  }
}

void npy_save_batch(struct finding *finding, const char *kind, struct batch_row place) {
  static char files[NAME_MAX + 80];
  char folder[32], name[32];
  uint64_t room = options_get()->save_size;
  snprintf(folder, sizeof folder, "%s-%" PRIu32, kind, finding->number);
  for (uint32_t i = 0; i < BATCH_MAX_TENSORS; i++) {
    struct dense copy;
    lock_take(LOCK_BLAME);
    bool is_copied = batches_copy_tensor(place, i, room, &copy);
    lock_drop(LOCK_BLAME);
    if (!is_copied)
      continue;
    snprintf(name, sizeof name, "batch%" PRIu32 ".npy", i);
    room -= dense_bytes(&copy);
    if (save(folder, name, &copy)) {
      struct text text = TEXT_OVER(files);
      text_addf(&text, "%s/%s/batch*.npy", base_name(store_folder()), folder);
      finding->sample.files = files;
    }
    free((void *)copy.data);
  }
}
