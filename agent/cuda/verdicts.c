/* Reads what the kernel has written on a batch's cards. */
#include "agent/cuda/boards.h"
#include "agent/late/scanner.h"
#include "agent/locks.h"
#include "agent/scan/view.h"

static struct scan_card *card_at(const struct scan_batch *batch, uint64_t place) {
  return &batch->board->on_host.cards[(batch->first_card + place) % SCAN_CARDS];
}

static uint64_t verdict_of(const struct scan_card *card) {
  return __atomic_load_n(&card->verdict, __ATOMIC_ACQUIRE);
}

static enum scan_outcome outcome_of(const struct scan_card *card) {
  return verdict_of(card) >> 32;
}

bool scanner_is_done(struct scan_batch *batch) {
  for (; batch->finished_count < batch->order_count; batch->finished_count++) {
    if (outcome_of(card_at(batch, batch->finished_cards)) == SCAN_PENDING)
      return batch->board->is_broken;
    batch->finished_cards += 1 + batch->orders[batch->finished_count].witness_count;
  }
  return true;
}

static enum dtype number_type(const struct agent_view *view) {
  return view_is_float(view) ? dtype_info(view->dtype)->part_type : view->dtype;
}

static void read_tallies(struct agent_view *view, const struct scan_card *card, const char *shelf) {
  struct digest *digest = view->notes.digest;
  if (shelf && card->layout.kept_at != SCAN_NOT_KEPT)
    digest->snapshot = shelf + card->layout.kept_at;
  digest->is_examined = true;
  const uint64_t *tallies = card->tallies;
  digest->census = (struct census){
      .elements = card->layout.count,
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
static void read_values(struct agent_view *view, const struct scan_card *card,
                        const struct agent_view *subject) {
  int64_t index[MAX_RANK], own_index[MAX_RANK];
  for (int kind = 0; kind < SCAN_CLASSES; kind++) {
    if (!(subject->notes.classes >> kind & 1))
      continue;
    view_index_at(subject, subject->notes.digest->first[kind], index);
    if (view_broadcast_index(subject, index, view, own_index))
      digest_add_element(view->notes.digest, view_position_of(view, own_index),
                         dtype_read(number_type(view), &card->values[kind]));
  }
}

static void read_examined(const struct scan_batch *batch, uint64_t place,
                          const struct scan_order *order) {
  const struct scan_places *places = &batch->board->on_host;
  const struct scan_card *card = card_at(batch, place);
  const char *shelf =
      card->shelf < 0 ? NULL : places->shelves + SCAN_SHELF_OFFSET(*places, card->shelf);
  struct agent_view *subject = order->subject;
  guest_enter();
  read_tallies(subject, card, shelf);
  digest_add_element(subject->notes.digest, 0,
                     dtype_read(number_type(subject), &card->first_value));
  for (uint32_t i = 0; i < order->witness_count; i++) {
    card = card_at(batch, place + 1 + i);
    read_tallies(order->witnesses[i], card, shelf);
    if (card->layout.is_gathered)
      read_values(order->witnesses[i], card, subject);
  }
  guest_leave();
}

static void read_finite(struct agent_view *view, uint32_t key) {
  uint32_t spare_bits = 65 - 8 * dtype_info(number_type(view))->size;
  view->notes.knowledge = KNOWN_MEASURED;
  view->notes.absmax = dtype_float32_bits(number_type(view), (uint64_t)key << 32 >> spare_bits);
}

void scanner_read(struct scan_batch *batch) {
  uint64_t place = 0;
  for (uint32_t i = 0; i < batch->order_count; place += 1 + batch->orders[i++].witness_count) {
    const struct scan_card *card = card_at(batch, place);
    if (outcome_of(card) == SCAN_FINITE)
      read_finite(batch->orders[i].subject, (uint32_t)verdict_of(card));
    else if (outcome_of(card) == SCAN_EXAMINED)
      read_examined(batch, place, &batch->orders[i]);
    else
      batch->has_failed = true;
  }
}

void scanner_release(const struct scan_batch *batch) {
  uint64_t place = 0;
  for (uint32_t i = 0; i < batch->order_count; place += 1 + batch->orders[i++].witness_count) {
    const struct scan_card *card = card_at(batch, place);
    if (outcome_of(card) == SCAN_EXAMINED && card->shelf >= 0)
      __atomic_fetch_add(&batch->board->on_host.shelves_returned[card->shelf], 1, __ATOMIC_RELEASE);
  }
  batch->board->returned += batch->card_count;
}
