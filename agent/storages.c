#include "agent/storages.h"

#include <stdatomic.h>
#include <string.h>

#define SET_BITS 14
#define WAYS 4
#define FACT_WORDS 3

_Static_assert(sizeof(struct storage_facts) == FACT_WORDS * sizeof(uint64_t), "facts are words");

/* Readers check `version` before and after; it is odd while a writer is at work. */
struct entry {
  _Atomic uint64_t version, id, generation, facts[FACT_WORDS];
};

static struct entry entries[1 << SET_BITS][WAYS];

#define PEEK(field) atomic_load_explicit(&(field), memory_order_acquire)
#define POKE(field, value) atomic_store_explicit(&(field), value, memory_order_release)

static struct entry *set_of(uint64_t id) {
  return entries[(id * 0x9E3779B97F4A7C15U) >> (64 - SET_BITS)];
}

static struct entry *find(uint64_t id) {
  struct entry *set = set_of(id);
  for (int way = 0; way < WAYS; way++)
    if (PEEK(set[way].id) == id)
      return &set[way];
  return NULL;
}

static inline struct storage_facts read_entry(struct entry *entry,
                                              const struct agent_storage *storage) {
  uint64_t words[FACT_WORDS];
  struct storage_facts facts = {0};
  if (!entry)
    return facts;
  uint64_t version = PEEK(entry->version);
  for (int i = 0; i < FACT_WORDS; i++)
    words[i] = PEEK(entry->facts[i]);
  if (PEEK(entry->id) == storage->id && PEEK(entry->generation) == storage->generation &&
      PEEK(entry->version) == version && version % 2 == 0)
    memcpy(&facts, words, sizeof facts);
  return facts;
}

struct storage_facts storages_get(const struct agent_storage *storage) {
  return read_entry(find(storage->id), storage);
}

/* A free way, else the one that was written longest ago. The first word is the producer's id. */
static struct entry *choose_victim(uint64_t id) {
  struct entry *set = set_of(id), *victim = set;
  for (int way = 0; way < WAYS; way++) {
    if (!PEEK(set[way].id))
      return &set[way];
    if (PEEK(set[way].facts[0]) < PEEK(victim->facts[0]))
      victim = &set[way];
  }
  return victim;
}

void storages_put(const struct agent_storage *storage, const struct storage_facts *facts) {
  struct entry *entry = find(storage->id);
  if (!entry)
    entry = choose_victim(storage->id);
  uint64_t version = PEEK(entry->version), words[FACT_WORDS];
  /* Another writer has the entry, and is replacing what it held. */
  if (version % 2 || !atomic_compare_exchange_strong(&entry->version, &version, version + 1))
    return;
  memcpy(words, facts, sizeof words);
  POKE(entry->id, storage->id);
  POKE(entry->generation, storage->generation);
  for (int i = 0; i < FACT_WORDS; i++)
    POKE(entry->facts[i], words[i]);
  POKE(entry->version, version + 2);
}

struct storage_facts storages_take(const struct agent_storage *storage) {
  struct entry *entry = find(storage->id);
  struct storage_facts facts = read_entry(entry, storage);
  if (entry)
    POKE(entry->id, 0);
  return facts;
}
