/* A fixed-size map from 64-bit keys to non-zero values that only grows. Any thread may read or
 * add at any time, without a lock. Declare one with static storage: untouched pages cost nothing.
 */
#ifndef COMMON_BASE_MEMO_H
#define COMMON_BASE_MEMO_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

/* Keys go into ever larger tables, so that a few of them take a few pages. Spread over one large
 * table, each would cost a TLB miss. */
#define MEMO_LEVELS 4
#define MEMO_LEVEL_BITS(level) (9 + 3 * (level))
#define MEMO_LEVEL_START(level) (((1U << MEMO_LEVEL_BITS(level)) - (1U << MEMO_LEVEL_BITS(0))) / 7)
#define MEMO_CAPACITY (3U << (MEMO_LEVEL_BITS(MEMO_LEVELS - 1) - 2))

struct memo_slot {
  _Atomic uint64_t key, value;
};

struct memo {
  _Atomic uint32_t newest_level, counts[MEMO_LEVELS];
  _Alignas(16) struct memo_slot slots[MEMO_LEVEL_START(MEMO_LEVELS)];
};

/* Returns 0 if the key is absent. */
uint64_t memo_find(struct memo *memo, uint64_t key);
/* Sets or replaces the value. There is room for MEMO_CAPACITY keys; later ones may be dropped. */
void memo_put(struct memo *memo, uint64_t key, uint64_t value);

static inline uint64_t hash_combine(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
  return hash ^ (hash >> 29);
}

uint64_t hash_bytes(const void *bytes, size_t size);

#endif
