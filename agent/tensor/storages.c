#include "agent/tensor/storages.h"
#include "agent/api/events.h"

_Alignas(64) struct storage_entry storage_entries[1 << STORAGE_SET_BITS][STORAGE_WAYS];

/* The storage's own way, else a free one, else the one that was written longest ago. */
static struct storage_entry *choose_entry(uint64_t id) {
  struct storage_entry *own = storages_find(id), *set = storages_set(id), *victim = set;
  for (int way = 0; way < STORAGE_WAYS && !own; way++) {
    if (!ENTRY_PEEK(set[way].id))
      return &set[way];
    if (ENTRY_PEEK(set[way].producer) << 8 < ENTRY_PEEK(victim->producer) << 8)
      victim = &set[way];
  }
  return own ? own : victim;
}

void storages_put_words(const struct agent_storage *storage, uint64_t producer, uint64_t place,
                        uint64_t health) {
  struct storage_entry *entry = choose_entry(storage->id);
  uint64_t version = ENTRY_PEEK(entry->version);
  /* Another writer has the entry, and is replacing what it held. */
  if (version % 2 || !atomic_compare_exchange_strong(&entry->version, &version, version + 1))
    return;
  ENTRY_POKE(entry->id, storage->id);
  ENTRY_POKE(entry->generation, storage->generation);
  ENTRY_POKE(entry->producer, producer);
  ENTRY_POKE(entry->place, place);
  ENTRY_POKE(entry->health, health);
  ENTRY_POKE(entry->version, version + 2);
}

void agent_prefetch(uint64_t storage_id) {
  storages_prefetch(&(struct agent_storage){.id = storage_id});
}
