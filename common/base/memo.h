/* The one map of the agent and its hooks, from 64-bit keys to non-zero values. It only grows. Any
 * thread may read or add at any time, without a lock. Declare one with static storage: untouched
 * pages cost nothing. */
#ifndef COMMON_BASE_MEMO_H
#define COMMON_BASE_MEMO_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Keys go into ever larger tables, so that a few of them take a few pages. Spread over one large
 * table, each would cost a TLB miss. The first levels are in the memo, and the rest are mapped. */
#define MEMO_LEVELS 4
#define MEMO_MAPPED_LEVELS 2
#define MEMO_LEVEL_BITS(level) (9 + 3 * (level))
#define MEMO_LEVEL_START(level) (((1U << MEMO_LEVEL_BITS(level)) - (1U << MEMO_LEVEL_BITS(0))) / 7)
#define MEMO_CAPACITY (3U << (MEMO_LEVEL_BITS(MEMO_LEVELS - 1) - 2))

struct memo_slot {
  _Atomic uint64_t key, value;
};

struct memo {
  _Atomic uint32_t newest_level, counts[MEMO_LEVELS + MEMO_MAPPED_LEVELS];
  struct memo_slot *_Atomic mapped[MEMO_MAPPED_LEVELS];
  _Alignas(16) struct memo_slot slots[MEMO_LEVEL_START(MEMO_LEVELS)];
};

/* Returns 0 if the key is absent. */
uint64_t memo_find(struct memo *memo, uint64_t key);
/* Sets or replaces the value. There is room for MEMO_CAPACITY keys; later ones may be dropped. */
void memo_put(struct memo *memo, uint64_t key, uint64_t value);
/* The same with room for 14 million keys. Returns false if the key had to be dropped. */
bool memo_put_growing(struct memo *memo, uint64_t key, uint64_t value);
/* Sets the value unless the key has one. Returns the value that it has now, or 0 if it is full. */
uint64_t memo_add(struct memo *memo, uint64_t key, uint64_t value);
/* Adds 1 to the key's value, and returns the sum, or 0 if the memo is full. */
uint64_t memo_count(struct memo *memo, uint64_t key);
/* No other thread may be adding. */
void memo_clear(struct memo *memo);

static inline bool memo_is_empty(struct memo *memo) {
  return !atomic_load_explicit(&memo->counts[0], memory_order_relaxed);
}

static inline uint64_t hash_combine(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
  return hash ^ (hash >> 29);
}

uint64_t hash_bytes(const void *bytes, size_t size);

#endif
