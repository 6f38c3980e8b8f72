#include "agent/late/habits.h"

#include "agent/scan/view.h"
#include "common/base/memo.h"

/* Each place may keep 16 MB a second, as on the CPU. */
#define NS_PER_KEPT_BYTE 64
#define WAS_FINITE UINT64_MAX

/* When operands may next be kept, or WAS_FINITE. */
static struct memo habits;

static uint64_t key_of(const struct agent_op *op, const struct scan_order *order) {
  uint64_t place = hash_combine(op->type.name, (uint64_t)op->site << 32 | op->scope);
  return hash_combine(hash_combine(place, op->forward.name), view_elements(order->subject));
}

static uint64_t find(const struct agent_op *op, const struct scan_order *order) {
  uint64_t habit = habits.counts[0] ? memo_find(&habits, key_of(op, order)) : 0;
  return habit == WAS_FINITE ? 0 : habit;
}

void habits_advise(const struct agent_op *op, struct scan_order *order) {
  uint64_t habit = find(op, order);
  order->is_thorough = habit;
  order->may_keep = op->started_ns >= habit;
}

static uint64_t kept_bytes(const struct agent_view *view) {
  return view->notes.digest->snapshot ? view_elements(view) * dtype_info(view->dtype)->size : 0;
}

void habits_learn(const struct agent_op *op, const struct scan_order *order) {
  uint64_t habit = find(op, order);
  if (!order->subject->notes.classes) {
    if (habit)
      memo_put(&habits, key_of(op, order), WAS_FINITE);
    return;
  }
  uint64_t bytes = kept_bytes(order->subject);
  for (uint32_t i = 0; i < order->witness_count; i++)
    bytes += kept_bytes(order->witnesses[i]);
  if (bytes || !habit)
    memo_put(&habits, key_of(op, order), op->started_ns + bytes * NS_PER_KEPT_BYTE + 1);
}
