#include "report/profile/magnitudes.h"

#include "common/base/memo.h"
#include "common/values/npy.h"

#define WAITING_SLOTS 65536

uint64_t op_place_key(struct op_place place) {
  uint64_t key = hash_combine(place.phase + 1, (uint64_t)place.name << 32 | place.site);
  return hash_combine(key, (uint64_t)place.forward_name << 32 | place.scope);
}

/* Gives the slot of this op, emptied if it held another's. */
static struct magnitude *waiting_for(struct magnitude_feed *feed, uint64_t op_id) {
  if (!feed->waiting)
    feed->waiting = allocate(WAITING_SLOTS * sizeof *feed->waiting);
  struct magnitude *slot = &feed->waiting[op_id % WAITING_SLOTS];
  if (slot->op_id != op_id)
    *slot = (struct magnitude){.op_id = op_id, .absmax = -1};
  return slot;
}

void magnitude_feed_op(const struct traced_op *op, void *context) {
  struct magnitude_feed *feed = context;
  const struct traced_tensor *largest = NULL, *late = NULL;
  unsigned classes = 0;
  for (const struct traced_tensor *output = op_outputs(op);
       output < op_outputs(op) + op->output_count; output++) {
    if (output->is_alias || !dtype_info(output->dtype)->parts)
      continue;
    classes |= output->classes;
    if (output->knowledge == KNOWN_MEASURED && (!largest || output->absmax > largest->absmax))
      largest = output;
    if (!late && !output->knowledge && output->device == DEVICE_CUDA)
      late = output;
  }
  const struct traced_tensor *chosen = largest ? largest : late;
  if (!chosen)
    return;
  struct op_place place = {op->name, op->forward_name, op->site, op->scope, op->phase};
  uint64_t elements = shape_elements(chosen->shape, chosen->rank);
  struct magnitude sample = {place,         op_place_key(place), op->id,
                             op->step,      chosen->absmax,      classes,
                             chosen->dtype, elements == 1,       chosen->is_state};
  sample.key = hash_combine(sample.key, op->phase == PHASE_OPTIMIZER ? elements : sample.is_scalar);
  if (!largest) {
    struct magnitude *slot = waiting_for(feed, op->id);
    sample.absmax = slot->absmax;
    sample.classes = slot->classes;
    *slot = sample;
  }
  if (sample.absmax >= 0)
    feed->take(&sample, feed->context);
}

void magnitude_feed_verdict(const struct traced_verdict *verdict, void *context) {
  struct magnitude_feed *feed = context;
  struct magnitude *slot = waiting_for(feed, verdict->op_id);
  slot->absmax = verdict->output.absmax > slot->absmax ? verdict->output.absmax : slot->absmax;
  slot->classes |= verdict->output.classes;
  if (slot->key && slot->absmax >= 0)
    feed->take(slot, feed->context);
}
