/* A cache of what is known of each storage: which op last wrote it, and whether it is clean. It
 * takes no lock. Losing an entry costs a scan and a producer's name, never a finding: non-finite
 * values are followed by blame/lineage.h, which is exact. */
#ifndef AGENT_TENSOR_STORAGES_H
#define AGENT_TENSOR_STORAGES_H

#include "agent/api/views.h"

#include <stdatomic.h>

/* These are copied into the notes of a view. */
enum storage_flag {
  STORAGE_KNOWN = 1 << 0,
  STORAGE_WAS_F16 = 1 << 1,     /* cast from float16, so small values have been flushed to zero */
  STORAGE_FROM_DEVICE = 1 << 2, /* on the CPU, and written by a late op: it may not have arrived */
  STORAGE_PENDING = 1 << 3,     /* all of it has been given to a late scan since its last write */
  STORAGE_DERIVED = 1 << 4,     /* not all of it, but late lineage will list whatever it may hold */
  STORAGE_MODERATE = 1 << 5,    /* a late scan that was waited for has found only small numbers */
  STORAGE_UNWRITTEN = 1 << 6,
};

/* These are only in the notes, and last for one op. */
enum view_flag {
  VIEW_TO_SCAN = 1 << 8,
  VIEW_SCANNED = 1 << 9,
  VIEW_RETAINED = 1 << 10,
  VIEW_DERIVED = 1 << 11,  /* a late output that is not scanned, and takes on its inputs' lineage */
  VIEW_PATCHED = 1 << 12,  /* an output in which a few elements have been given finite values */
  VIEW_IN_GRAPH = 1 << 13, /* its storage may have died since the capture, and its id been reused */
};

struct storage_facts {
  uint64_t producer; /* an op id; 0 if no op wrote it */
  agent_name producer_name;
  agent_site producer_site;
  uint32_t absmax; /* a bound on the whole storage, if `knowledge` says so */
  uint16_t producer_slot;
  uint8_t dtype;
  uint8_t knowledge; /* of the whole storage; KNOWN_NOTHING unless all of it is finite */
  uint8_t flags;
  uint8_t batch; /* see batches.h */
};

/* The lineage of queued ops lags behind that of ops which are judged at once, while a host may use
 * one id for both in turn. So queued ops know each storage by another id. */
static inline struct agent_storage storage_in_queue(struct agent_storage storage) {
  storage.id ^= (uint64_t)1 << 63;
  return storage;
}

/* The rest is inline so that the facts stay in registers: copying them through memory stalls. */

#define STORAGE_SET_BITS 14
#define STORAGE_WAYS 4

/* Readers check `version` before and after; it is odd while a writer is at work. */
struct storage_entry {
  _Atomic uint64_t version, id, generation, producer, place, health;
};

extern struct storage_entry storage_entries[1 << STORAGE_SET_BITS][STORAGE_WAYS];

#define ENTRY_PEEK(field) atomic_load_explicit(&(field), memory_order_acquire)
#define ENTRY_POKE(field, value) atomic_store_explicit(&(field), value, memory_order_release)

static inline struct storage_entry *storages_set(uint64_t id) {
  return storage_entries[(id * 0x9E3779B97F4A7C15U) >> (64 - STORAGE_SET_BITS)];
}

static inline void storages_prefetch(const struct agent_storage *storage) {
  const char *set = (const char *)storages_set(storage->id);
  for (size_t line = 0; line < sizeof storage_entries[0]; line += 64)
    __builtin_prefetch(set + line, 1);
}

static inline struct storage_entry *storages_find(uint64_t id) {
  struct storage_entry *set = storages_set(id);
  for (int way = 0; way < STORAGE_WAYS; way++)
    if (ENTRY_PEEK(set[way].id) == id)
      return &set[way];
  return NULL;
}

/* All zero if the storage is not in the cache. */
ALWAYS_INLINE struct storage_facts storages_get(const struct agent_storage *storage) {
  struct storage_entry *entry = storages_find(storage->id);
  if (!entry)
    return (struct storage_facts){0};
  uint64_t version = ENTRY_PEEK(entry->version), producer = ENTRY_PEEK(entry->producer);
  uint64_t place = ENTRY_PEEK(entry->place), health = ENTRY_PEEK(entry->health);
  if (ENTRY_PEEK(entry->id) != storage->id ||
      ENTRY_PEEK(entry->generation) != storage->generation ||
      ENTRY_PEEK(entry->version) != version || version % 2)
    return (struct storage_facts){0};
  return (struct storage_facts){producer << 8 >> 8, place >> 32,  (uint32_t)place,
                                (uint32_t)health,   health >> 32, health >> 48 & 63,
                                health >> 54 & 3,   health >> 56, producer >> 56};
}

void storages_put_words(const struct agent_storage *storage, uint64_t producer, uint64_t place,
                        uint64_t health);

ALWAYS_INLINE void storages_put(const struct agent_storage *storage,
                                const struct storage_facts *facts) {
  storages_put_words(storage, facts->producer | (uint64_t)facts->batch << 56,
                     (uint64_t)facts->producer_name << 32 | facts->producer_site,
                     facts->absmax | (uint64_t)facts->producer_slot << 32 |
                         (uint64_t)facts->dtype << 48 | (uint64_t)facts->knowledge << 54 |
                         (uint64_t)facts->flags << 56);
}

static inline void storages_remove(const struct agent_storage *storage) {
  struct storage_entry *entry = storages_find(storage->id);
  if (entry)
    ENTRY_POKE(entry->id, 0);
}

#endif
