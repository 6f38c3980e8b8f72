/* TFC_LATE_CPU: a back end for tests, which makes any program on a CPU take the path of a GPU. It
 * learns what the CUDA kernel would, at the same point in the program, and answers much later. */
#include "agent/device/backend.h"

#include "agent/base/locks.h"
#include "agent/tensor/digest.h"
#include "agent/tensor/scan.h"
#include "agent/tensor/view.h"
#include "common/settings/options.h"

#include <stdlib.h>
#include <string.h>

/* An answer is held until this many more batches have come, or someone waits for it. */
#define BATCHES_OF_DELAY 300

static _Atomic uint64_t batches_reserved, batches_flushed;

static bool open_batch(struct scan_batch *batch, const struct agent_view *view) {
  (void)view;
  batch->may_be_held = true;
  return true;
}

static bool reserve(struct scan_batch *batch) {
  batch->first_slot = batches_reserved++;
  return true;
}

/* The view as it lies in memory, and not as its digest has it. */
static struct agent_view in_memory(const struct agent_view *view) {
  struct agent_view bare = *view;
  bare.notes.digest = NULL;
  return bare;
}

static void examine(const struct agent_view *view) {
  struct agent_view bare = in_memory(view);
  if (view_is_float(view) && !view->notes.digest->is_examined)
    scan_digest(&bare, view->notes.digest);
  view->notes.digest->is_examined = true;
}

/* The elements that an elementwise op used for the subject's first of each class. */
static void gather(const struct agent_view *subject, const struct agent_view *operand) {
  const struct digest *found = subject->notes.digest;
  struct agent_view bare = in_memory(operand);
  int64_t index[MAX_RANK], own_index[MAX_RANK];
  for (int bit = 0; bit < DIGEST_CLASSES; bit++) {
    if (!(census_classes(&found->census) >> bit & 1))
      continue;
    view_index_at(subject, found->first[bit], index);
    if (view_broadcast_index(subject, index, operand, own_index))
      digest_add_element(operand->notes.digest, view_position_of(operand, own_index),
                         scan_element(&bare, own_index));
  }
}

static void take_snapshot(const struct agent_view *view, uint64_t *room) {
  struct agent_view bare = in_memory(view);
  void *copy =
      view->notes.digest->snapshot || view_bytes(view) > *room ? NULL : malloc(view_bytes(view));
  if (!copy)
    return;
  scan_copy(&bare, copy);
  view->notes.digest->snapshot = copy;
  *room -= view_bytes(view);
}

/* NaN, and Inf of either sign. */
static unsigned kinds_in(const struct agent_view *view) {
  unsigned classes = view_is_float(view) ? census_classes(&view->notes.digest->census) : 0;
  return classes & VALUE_INF ? classes | VALUE_INF : classes;
}

static void run_order(struct scan_order *order) {
  struct agent_view bare = in_memory(order->subject);
  if (!order->is_thorough && scan_is_finite(&bare, &order->absmax))
    return;
  examine(order->subject);
  unsigned unexplained = kinds_in(order->subject);
  for (uint32_t i = 0; i < order->operand_count; i++) {
    examine(order->operands[i]);
    if (order->is_elementwise)
      gather(order->subject, order->operands[i]);
    unexplained &= ~kinds_in(order->operands[i]);
  }
  uint64_t room = options_get()->save_size;
  for (uint32_t i = 0; unexplained && order->may_keep && i <= order->operand_count; i++)
    take_snapshot(i < order->operand_count ? order->operands[i] : order->subject, &room);
}

static void launch(struct scan_batch *first) {
  guest_enter();
  for (struct scan_batch *batch = first; batch; batch = batch->next)
    for (uint32_t i = 0; i < batch->order_count; i++)
      run_order(&batch->orders[i]);
  guest_leave();
}

static void flush(void) {
  batches_flushed = batches_reserved;
}

static bool poll_batch(struct scan_batch *batch) {
  return batch->first_slot < batches_flushed ||
         batch->first_slot + BATCHES_OF_DELAY < batches_reserved;
}

static void read_batch(struct scan_batch *batch) {
  for (const struct scan_order *order = batch->orders; order < batch->orders + batch->order_count;
       order++) {
    struct agent_view *subject = order->subject;
    subject->notes.knowledge = KNOWN_MEASURED;
    subject->notes.absmax = order->absmax;
    if (subject->notes.digest->is_examined)
      scan_note_census(subject, &subject->notes.digest->census);
  }
}

static void free_snapshot(const struct agent_view *view) {
  free((void *)view->notes.digest->snapshot);
  view->notes.digest->snapshot = NULL;
}

static void release(const struct scan_batch *batch) {
  for (const struct scan_order *order = batch->orders; order < batch->orders + batch->order_count;
       order++) {
    free_snapshot(order->subject);
    for (uint32_t i = 0; i < order->operand_count; i++)
      free_snapshot(order->operands[i]);
  }
}

static bool fetch(const struct agent_view *view, const void *from, void *to, size_t bytes) {
  (void)view;
  memcpy(to, from, bytes);
  return true;
}

const struct backend late_cpu_backend = {.open = open_batch,
                                         .reserve = reserve,
                                         .launch = launch,
                                         .flush = flush,
                                         .poll = poll_batch,
                                         .read = read_batch,
                                         .release = release,
                                         .fetch = fetch};
