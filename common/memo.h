/* A fixed-size map from 64-bit keys to non-zero values that only grows. Any thread may read or
 * add at any time, without a lock. Declare one with static storage: untouched pages cost nothing.
 */
#ifndef COMMON_MEMO_H
#define COMMON_MEMO_H

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#define MEMO_SLOT_BITS 18
#define MEMO_CAPACITY (3U << (MEMO_SLOT_BITS - 2))

struct memo {
  struct {
    _Atomic uint64_t key, value;
  } slots[1U << MEMO_SLOT_BITS];
  _Atomic uint32_t count;
};

/* Returns 0 if the key is absent. */
uint64_t memo_find(struct memo *memo, uint64_t key);
/* Sets or replaces the value. Once MEMO_CAPACITY keys are held, new keys are dropped. */
void memo_put(struct memo *memo, uint64_t key, uint64_t value);

static inline uint64_t hash_combine(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
  return hash ^ (hash >> 29);
}

uint64_t hash_bytes(const void *bytes, size_t size);

#endif
