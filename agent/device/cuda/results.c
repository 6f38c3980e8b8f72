#include "agent/device/cuda/results.h"

#include "agent/base/locks.h"
#include "agent/tensor/view.h"

static struct result_slot *slot_at(const struct scan_batch *batch, uint64_t place) {
  return &batch->scanner->on_host.slots[(batch->first_slot + place) % SCAN_SLOTS];
}

static uint64_t result_of(const struct result_slot *slot) {
  return __atomic_load_n(&slot->result, __ATOMIC_ACQUIRE);
}

static enum scan_outcome outcome_of(const struct result_slot *slot) {
  return result_of(slot) >> 32;
}

bool results_poll(struct scan_batch *batch) {
  for (; batch->finished_count < batch->order_count; batch->finished_count++) {
    if (outcome_of(slot_at(batch, batch->finished_slots)) == SCAN_PENDING)
      return batch->scanner->is_broken;
    batch->finished_slots += 1 + batch->orders[batch->finished_count].operand_count;
  }
  return true;
}

static enum dtype number_type(const struct agent_view *view) {
  return view_is_float(view) ? dtype_info(view->dtype)->part_type : view->dtype;
}

static void read_tallies(struct agent_view *view, const struct result_slot *slot,
                         const char *buffer) {
  struct digest *digest = view->notes.digest;
  if (buffer && slot->layout.kept_at != SCAN_NOT_KEPT)
    digest->snapshot = buffer + slot->layout.kept_at;
  digest->is_examined = true;
  const uint64_t *tallies = slot->tallies;
  digest->census = (struct census){
      .elements = slot->layout.count,
      .nan = tallies[SCAN_NAN],
      .pos_inf = tallies[SCAN_POS_INF],
      .neg_inf = tallies[SCAN_NEG_INF],
      .zero = tallies[TALLY_ZERO],
      .negative = tallies[TALLY_NEGATIVE],
      .finite_max = dtype_read(number_type(view), &tallies[TALLY_FINITE_MAX]),
  };
  if (!view_is_float(view))
    return;
  for (int kind = 0; kind < SCAN_CLASSES; kind++)
    digest->first[kind] = ~tallies[TALLY_FIRST + kind] / dtype_info(view->dtype)->parts;
  view->notes.classes = census_classes(&digest->census);
  view->notes.bad_count = census_bad(&digest->census);
  view->notes.knowledge = KNOWN_MEASURED;
  view->notes.absmax = dtype_float32_bits(number_type(view), tallies[TALLY_FINITE_MAX]);
}

/* The elements of `view` that go with the subject's first of each class. */
static void read_values(struct agent_view *view, const struct result_slot *slot,
                        const struct agent_view *subject) {
  int64_t index[MAX_RANK], own_index[MAX_RANK];
  for (int kind = 0; kind < SCAN_CLASSES; kind++) {
    if (!(subject->notes.classes >> kind & 1))
      continue;
    view_index_at(subject, subject->notes.digest->first[kind], index);
    if (view_broadcast_index(subject, index, view, own_index))
      digest_add_element(view->notes.digest, view_position_of(view, own_index),
                         dtype_read(number_type(view), &slot->values[kind]));
  }
}

static void read_examined(const struct scan_batch *batch, uint64_t place,
                          const struct scan_order *order) {
  const struct scan_memory *memory = &batch->scanner->on_host;
  const struct result_slot *slot = slot_at(batch, place);
  const char *buffer =
      slot->buffer < 0 ? NULL : memory->buffers + SCAN_BUFFER_OFFSET(*memory, slot->buffer);
  struct agent_view *subject = order->subject;
  guest_enter();
  read_tallies(subject, slot, buffer);
  digest_add_element(subject->notes.digest, 0,
                     dtype_read(number_type(subject), &slot->first_value));
  for (uint32_t i = 0; i < order->operand_count; i++) {
    slot = slot_at(batch, place + 1 + i);
    read_tallies(order->operands[i], slot, buffer);
    if (slot->layout.is_gathered)
      read_values(order->operands[i], slot, subject);
  }
  guest_leave();
}

static void read_finite(struct agent_view *view, uint32_t key) {
  uint32_t spare_bits = 65 - 8 * dtype_info(number_type(view))->size;
  view->notes.knowledge = KNOWN_MEASURED;
  view->notes.absmax = dtype_float32_bits(number_type(view), (uint64_t)key << 32 >> spare_bits);
}

void results_read(struct scan_batch *batch) {
  uint64_t place = 0;
  for (uint32_t i = 0; i < batch->order_count; place += 1 + batch->orders[i++].operand_count) {
    const struct result_slot *slot = slot_at(batch, place);
    if (outcome_of(slot) == SCAN_FINITE)
      read_finite(batch->orders[i].subject, (uint32_t)result_of(slot));
    else if (outcome_of(slot) == SCAN_EXAMINED)
      read_examined(batch, place, &batch->orders[i]);
    else if (outcome_of(slot) == SCAN_PENDING)
      batch->has_failed = true;
  }
}

void results_release(const struct scan_batch *batch) {
  uint64_t place = 0;
  for (uint32_t i = 0; i < batch->order_count; place += 1 + batch->orders[i++].operand_count) {
    const struct result_slot *slot = slot_at(batch, place);
    if (outcome_of(slot) == SCAN_EXAMINED && slot->buffer >= 0)
      __atomic_fetch_add(&batch->scanner->on_host.buffers_returned[slot->buffer], 1,
                         __ATOMIC_RELEASE);
  }
  struct scan_context *scanner = batch->scanner;
  uint64_t returned = scanner->returned;
  scanner->early_returns[batch->first_slot % SCAN_SLOTS] = batch->slot_count;
  for (uint16_t *run; *(run = &scanner->early_returns[returned % SCAN_SLOTS]); *run = 0)
    returned += *run;
  atomic_store_explicit(&scanner->returned, returned, memory_order_release);
}
