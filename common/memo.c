#include "common/memo.h"

#include <stdbool.h>
#include <string.h>

#define SLOT_MASK ((1U << MEMO_SLOT_BITS) - 1)

/* 0 marks an empty slot, so that key borrows another. */
static uint64_t usable(uint64_t key) {
  return key ? key : 0x5bd1e9955bd1e995U;
}

static size_t home_slot(uint64_t key) {
  return (key * 0x9E3779B97F4A7C15U) >> (64 - MEMO_SLOT_BITS);
}

uint64_t memo_find(struct memo *memo, uint64_t key) {
  key = usable(key);
  for (size_t slot = home_slot(key);; slot = (slot + 1) & SLOT_MASK) {
    uint64_t held = atomic_load_explicit(&memo->slots[slot].key, memory_order_relaxed);
    if (held == key)
      return atomic_load_explicit(&memo->slots[slot].value, memory_order_acquire);
    if (!held)
      return 0;
  }
}

void memo_put(struct memo *memo, uint64_t key, uint64_t value) {
  key = usable(key);
  for (size_t slot = home_slot(key);; slot = (slot + 1) & SLOT_MASK) {
    uint64_t held = atomic_load(&memo->slots[slot].key);
    if (!held) {
      if (atomic_load(&memo->count) >= MEMO_CAPACITY)
        return;
      if (atomic_compare_exchange_strong(&memo->slots[slot].key, &held, key)) {
        atomic_fetch_add(&memo->count, 1);
        held = key;
      }
    }
    if (held == key) {
      atomic_store_explicit(&memo->slots[slot].value, value, memory_order_release);
      return;
    }
  }
}

uint64_t hash_bytes(const void *bytes, size_t size) {
  const char *at = bytes;
  uint64_t hash = hash_combine(0x243F6A8885A308D3U, size), word;
  for (; size >= sizeof word; size -= sizeof word, at += sizeof word) {
    memcpy(&word, at, sizeof word);
    hash = hash_combine(hash, word);
  }
  word = 0;
  for (size_t i = 0; i < size; i++)
    word = word << 8 | (unsigned char)at[i];
  return hash_combine(hash, word);
}
