#include "agent/events/backlog.h"

#include "agent/base/lifecycle.h"
#include "agent/base/locks.h"
#include "agent/tensor/view.h"
#include "common/base/memo.h"

#include <sched.h>
#include <string.h>

#define BACKLOGS 8 /* streams that share one take turns */
/* A GPU scans this much in about the time of a launch, and it fits in the L2 cache. */
#define MOST_BYTES (16 << 20)
#define MOST_ORDERS 32
#define FILTER_WORDS 32

static struct backlog {
  atomic_bool is_taken;
  struct scan_batch *first, *last;
  uint64_t bytes;
  uint32_t order_count;
  _Atomic uint64_t storages[FILTER_WORDS]; /* a bit for each, which others may share */
} backlogs[BACKLOGS];

atomic_uint backlogs_in_use;

/* Only a thread that frees or flushes ever meets the one that uses the stream. */
static void take(struct backlog *backlog) {
  guest_enter();
  while (atomic_exchange_explicit(&backlog->is_taken, true, memory_order_acquire))
    sched_yield();
}

static void leave(struct backlog *backlog) {
  atomic_store_explicit(&backlog->is_taken, false, memory_order_release);
  guest_leave();
}

/* The same for a storage's two ids. */
static unsigned bit_of(const struct agent_storage *storage) {
  return (storage->id << 1) * 0x9E3779B97F4A7C15U >> 40 & (FILTER_WORDS * 64 - 1);
}

static void note_storage(struct backlog *backlog, const struct agent_view *view) {
  unsigned bit = bit_of(&view->storage);
  _Atomic uint64_t *word = &backlog->storages[bit / 64];
  atomic_store_explicit(word, atomic_load_explicit(word, memory_order_relaxed) | 1ULL << bit % 64,
                        memory_order_relaxed);
}

static void launch(struct backlog *backlog) {
  if (!backlog->first)
    return;
  backlog->first->backend->launch(backlog->first);
  for (struct scan_batch *batch = backlog->first, *next; batch; batch = next) {
    next = batch->next;
    atomic_store_explicit(&queued_of(batch)->is_enqueued, true, memory_order_release);
  }
  backlog->first = NULL;
  backlog->bytes = backlog->order_count = 0;
  if (!(backlogs_in_use >> (backlog - backlogs) & 1))
    return;
  for (int i = 0; i < FILTER_WORDS; i++)
    atomic_store_explicit(&backlog->storages[i], 0, memory_order_relaxed);
  backlogs_in_use &= ~(1U << (backlog - backlogs));
}

static void hold(struct backlog *backlog, const struct scan_batch *batch) {
  for (const struct scan_order *order = batch->orders; order < batch->orders + batch->order_count;
       order++) {
    note_storage(backlog, order->subject);
    for (uint32_t i = 0; i < order->operand_count; i++)
      note_storage(backlog, order->operands[i]);
  }
  if (batch == backlog->first)
    backlogs_in_use |= 1U << (backlog - backlogs);
}

void backlog_add(struct queued *queued) {
  struct scan_batch *batch = &queued->batch;
  bool may_be_held = batch->may_be_held;
  struct backlog *backlog =
      &backlogs[hash_combine((uintptr_t)batch->scanner, (uintptr_t)batch->stream) % BACKLOGS];
  take(backlog);
  if (backlog->first &&
      (backlog->first->scanner != batch->scanner || backlog->first->stream != batch->stream))
    launch(backlog);
  *(backlog->first ? &backlog->last->next : &backlog->first) = batch;
  backlog->last = batch;
  backlog->order_count += batch->order_count;
  for (uint32_t i = 0; may_be_held && i < batch->order_count; i++)
    backlog->bytes += view_bytes(batch->orders[i].subject);
  if (may_be_held && backlog->bytes <= MOST_BYTES && backlog->order_count < MOST_ORDERS)
    hold(backlog, batch);
  else
    launch(backlog);
  leave(backlog);
  /* Events are judged in order, so one that is urgent must not wait for another stream's. */
  if (!may_be_held)
    backlog_flush();
}

static void flush(struct backlog *backlog) {
  if (lock_any_held())
    return;
  take(backlog);
  launch(backlog);
  leave(backlog);
}

#define EACH_IN_USE(bits) for (unsigned(bits) = backlogs_in_use; (bits); (bits) &= (bits)-1)

void backlog_flush_now(void) {
  EACH_IN_USE (bits)
    flush(&backlogs[__builtin_ctz(bits)]);
}

void backlog_flush_storage(const struct agent_storage *storage) {
  unsigned bit = bit_of(storage);
  EACH_IN_USE (bits)
    if (backlogs[__builtin_ctz(bits)].storages[bit / 64] >> bit % 64 & 1)
      flush(&backlogs[__builtin_ctz(bits)]);
}

void agent_flush_scans(void) {
  backlog_flush();
}

static void reset(enum reset_cause cause) {
  if (cause != RESET_BY_FORK)
    return;
  memset(backlogs, 0, sizeof backlogs);
  backlogs_in_use = 0;
}

AGENT_PART(PART_QUEUE, .reset = reset);
