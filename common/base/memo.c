#include "common/base/memo.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

/* 0 marks an empty slot, so that key borrows another. */
static uint64_t usable(uint64_t key) {
  return key ? key : 0x5bd1e9955bd1e995U;
}

static size_t bytes_of_level(uint32_t level) {
  return sizeof(struct memo_slot) << MEMO_LEVEL_BITS(level);
}

static inline struct memo_slot *slots_of(struct memo *memo, uint32_t level) {
  return level < MEMO_LEVELS ? memo->slots + MEMO_LEVEL_START(level)
                             : memo->mapped[level - MEMO_LEVELS];
}

/* The key's slot in one level, or the empty slot where it would go. */
static inline struct memo_slot *probe(struct memo *memo, uint32_t level, uint64_t key,
                                      bool *is_held) {
  struct memo_slot *slots = slots_of(memo, level);
  uint32_t bits = MEMO_LEVEL_BITS(level), mask = (1U << bits) - 1;
  for (size_t slot = (key * 0x9E3779B97F4A7C15U) >> (64 - bits);; slot = (slot + 1) & mask) {
    uint64_t held = atomic_load_explicit(&slots[slot].key, memory_order_relaxed);
    *is_held = held == key;
    if (*is_held || !held)
      return &slots[slot];
  }
}

/* Newest first, as a training loop's keys come after those of its set-up. */
static inline struct memo_slot *find_slot(struct memo *memo, uint64_t key) {
  bool is_held;
  for (uint32_t level = memo->newest_level + 1; level--;) {
    struct memo_slot *slot = probe(memo, level, key, &is_held);
    if (is_held)
      return slot;
  }
  return NULL;
}

/* Room is counted before it is taken, so that a level always keeps empty slots to end a probe. */
static bool take_room(struct memo *memo, uint32_t level) {
  uint32_t room = (level >= MEMO_LEVELS - 1 ? 3U : 2U) << (MEMO_LEVEL_BITS(level) - 2);
  return memo->counts[level] < room && memo->counts[level]++ < room;
}

static bool map_level(struct memo *memo, uint32_t level) {
  if (slots_of(memo, level))
    return true;
  int saved_errno = errno;
  void *slots =
      mmap(NULL, bytes_of_level(level), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (slots != MAP_FAILED && !atomic_compare_exchange_strong(&memo->mapped[level - MEMO_LEVELS],
                                                             &(struct memo_slot *){NULL}, slots))
    munmap(slots, bytes_of_level(level));
  errno = saved_errno;
  return slots != MAP_FAILED;
}

/* The key's slot, which is added if need be and one of the first `levels` has room. */
static struct memo_slot *take_slot(struct memo *memo, uint64_t key, uint32_t levels) {
  struct memo_slot *slot = find_slot(memo, key);
  if (slot)
    return slot;
  uint32_t level = memo->newest_level;
  while (!take_room(memo, level)) {
    if (level + 1 >= levels || !map_level(memo, level + 1))
      return NULL;
    atomic_compare_exchange_strong(&memo->newest_level, &level, level + 1);
    level = memo->newest_level;
  }
  for (bool is_held;;) {
    slot = probe(memo, level, key, &is_held);
    if (is_held || atomic_compare_exchange_strong(&slot->key, &(uint64_t){0}, key))
      return slot;
  }
}

uint64_t memo_find(struct memo *memo, uint64_t key) {
  struct memo_slot *slot = find_slot(memo, usable(key));
  return slot ? atomic_load_explicit(&slot->value, memory_order_acquire) : 0;
}

static bool set_value(struct memo_slot *slot, uint64_t value) {
  if (slot)
    atomic_store_explicit(&slot->value, value, memory_order_release);
  return slot;
}

void memo_put(struct memo *memo, uint64_t key, uint64_t value) {
  set_value(take_slot(memo, usable(key), MEMO_LEVELS), value);
}

bool memo_put_growing(struct memo *memo, uint64_t key, uint64_t value) {
  return set_value(take_slot(memo, usable(key), MEMO_LEVELS + MEMO_MAPPED_LEVELS), value);
}

uint64_t memo_add(struct memo *memo, uint64_t key, uint64_t value) {
  struct memo_slot *slot = take_slot(memo, usable(key), MEMO_LEVELS);
  uint64_t held = 0;
  return slot && atomic_compare_exchange_strong(&slot->value, &held, value) ? value : held;
}

uint64_t memo_count(struct memo *memo, uint64_t key) {
  struct memo_slot *slot = take_slot(memo, usable(key), MEMO_LEVELS);
  return slot ? ++slot->value : 0;
}

void memo_clear(struct memo *memo) {
  for (uint32_t level = 0; level <= memo->newest_level && memo->counts[level]; level++) {
    memset(slots_of(memo, level), 0, bytes_of_level(level));
    memo->counts[level] = 0;
  }
  memo->newest_level = 0;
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
