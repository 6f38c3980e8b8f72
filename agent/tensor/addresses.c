#include "agent/tensor/addresses.h"

#include "agent/tensor/view.h"
#include "common/base/memo.h"

#include <string.h>

/* A storage of at least 2^n bytes, and less than twice that, is listed under n and its start
 * divided by 2^n. No two that are alive can share such a key, and an address in one leads to it in
 * 3 tries. */
#define TRIES 3
#define MAX_ENTRIES (1 << 16)

static struct entry {
  atomic_bool is_taken;
  uint8_t dtype, rank;
  const struct agent_host *host;
  uint64_t start;
  struct agent_storage storage;
  int64_t shape[ADDRESS_MAX_RANK];
} entries[MAX_ENTRIES];

atomic_bool addresses_were_used;
const struct agent_host *_Atomic addresses_host;
static struct memo entry_numbers;
static _Atomic uint64_t entry_count, levels_in_use, lowest = UINT64_MAX, highest;

static uint64_t key_of(int level, uint64_t place) {
  return hash_combine(hash_combine(1, level), place);
}

/* An allocator hands out the same places again and again. If they do run out, entries are shared.
 */
static struct entry *entry_for(int level, uint64_t start, uint64_t end) {
  uint64_t key = key_of(level, start >> level), number = memo_find(&entry_numbers, key);
  if (!number) {
    memo_put_growing(&entry_numbers, key, number = ++entry_count);
    levels_in_use |= (uint64_t)1 << level;
  }
  for (uint64_t seen = lowest;
       start < seen && !atomic_compare_exchange_weak(&lowest, &seen, start);)
    continue;
  for (uint64_t seen = highest; end > seen && !atomic_compare_exchange_weak(&highest, &seen, end);)
    continue;
  return &entries[number % MAX_ENTRIES];
}

/* Skipping an entry that is in use loses nothing that a kernel could depend on. */
static bool take(struct entry *entry) {
  return !atomic_exchange_explicit(&entry->is_taken, true, memory_order_acquire);
}

static void leave(struct entry *entry) {
  atomic_store_explicit(&entry->is_taken, false, memory_order_release);
}

void addresses_note(const struct agent_host *host, const struct agent_view *view) {
  uint64_t start = (uintptr_t)view->data - view->offset, bytes = view->storage.bytes;
  if (!bytes || !view->data)
    return;
  struct entry *entry = entry_for(63 - __builtin_clzll(bytes), start, start + bytes);
  if (!take(entry))
    return;
  if (addresses_host != host)
    addresses_host = host;
  bool keeps_shape =
      view->rank <= ADDRESS_MAX_RANK && view_bytes(view) == bytes && view_is_row_major(view);
  entry->host = host;
  entry->start = start;
  entry->storage = view->storage;
  entry->dtype = view->dtype;
  entry->rank = keeps_shape ? view->rank : 0;
  for (uint32_t axis = 0; axis < entry->rank; axis++)
    entry->shape[axis] = view->shape[axis];
  leave(entry);
}

static bool read_entry(struct entry *entry, uint64_t address, struct addressed_tensor *found) {
  if (!take(entry))
    return false;
  uint64_t offset = address - entry->start, size = dtype_info(entry->dtype)->size;
  bool is_inside = offset < entry->storage.bytes && size && offset % size == 0;
  if (is_inside) {
    bool has_shape = entry->rank && !offset;
    found->host = entry->host;
    found->view = (struct agent_view){.data = (const void *)address,
                                      .storage = entry->storage,
                                      .offset = offset,
                                      .rank = has_shape ? entry->rank : 1,
                                      .dtype = entry->dtype};
    memcpy(found->shape, entry->shape, sizeof found->shape);
    if (!has_shape)
      found->shape[0] = (int64_t)((entry->storage.bytes - offset) / size);
  }
  leave(entry);
  return is_inside && found->host->owns_memory(&found->view);
}

bool addresses_find(uint64_t address, struct addressed_tensor *found) {
  for (uint64_t levels = address >= lowest && address < highest ? levels_in_use : 0; levels;
       levels &= levels - 1) {
    int level = __builtin_ctzll(levels);
    for (uint64_t back = 0; back < TRIES; back++) {
      uint64_t number = memo_find(&entry_numbers, key_of(level, (address >> level) - back));
      if (number && read_entry(&entries[number % MAX_ENTRIES], address, found))
        return true;
    }
  }
  return false;
}
