#include "agent/device/history.h"

#include "agent/tensor/view.h"
#include "common/base/memo.h"

/* Each place may keep 16 MB a second, as on the CPU. */
#define NS_PER_KEPT_BYTE 64
#define WAS_FINITE UINT64_MAX

/* When operands may next be kept, or WAS_FINITE. */
static struct memo history;

static struct memo bad_readers; /* by place */

static uint64_t place_of(const struct agent_op *op) {
  return hash_combine(hash_combine(op->type.name, (uint64_t)op->site << 32 | op->scope),
                      op->forward.name);
}

void history_learn_of_bad_input(const struct agent_op *op) {
  memo_add(&bad_readers, place_of(op), 1);
}

bool history_has_bad_input(const struct agent_op *op) {
  return !memo_is_empty(&bad_readers) && memo_find(&bad_readers, place_of(op));
}

static uint64_t key_of(const struct agent_op *op, const struct scan_order *order) {
  return hash_combine(place_of(op), view_elements(order->subject));
}

static uint64_t find(const struct agent_op *op, const struct scan_order *order) {
  uint64_t next_keep_ns = memo_is_empty(&history) ? 0 : memo_find(&history, key_of(op, order));
  return next_keep_ns == WAS_FINITE ? 0 : next_keep_ns;
}

void history_advise(const struct agent_op *op, struct scan_order *order) {
  uint64_t next_keep_ns = find(op, order);
  order->is_thorough = next_keep_ns;
  order->may_keep = op->started_ns >= next_keep_ns;
}

static uint64_t kept_bytes(const struct agent_view *view) {
  return view->notes.digest->snapshot ? view_bytes(view) : 0;
}

void history_learn(const struct agent_op *op, const struct scan_order *order) {
  uint64_t next_keep_ns = find(op, order);
  if (!order->subject->notes.classes) {
    if (next_keep_ns)
      memo_put(&history, key_of(op, order), WAS_FINITE);
    return;
  }
  uint64_t bytes = kept_bytes(order->subject);
  for (uint32_t i = 0; i < order->operand_count; i++)
    bytes += kept_bytes(order->operands[i]);
  if (bytes || !next_keep_ns)
    memo_put(&history, key_of(op, order), op->started_ns + bytes * NS_PER_KEPT_BYTE + 1);
}
