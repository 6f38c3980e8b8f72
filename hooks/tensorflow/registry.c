#include "hooks/tensorflow/registry.h"

#include "agent/events.h"

#include <stdlib.h>
#include <string.h>

#define BUCKET_BITS 18
#define BLOCK_BYTES (16 << 10)
/* Enough for some millions of nodes. Only a program that retraces without end gets there. */
#define MOST_BYTES ((size_t)1 << 30)

struct entry {
  struct entry *next;
  uint64_t key;
  const void *_Atomic value;
};

static struct entry *_Atomic buckets[1U << BUCKET_BITS];

/* The buckets cover many pages, and a training loop asks for the same few entries. */
static struct entry *_Atomic recent[1U << 11];

static uint64_t full_key(enum topic topic, uint64_t key) {
  return hash_combine(hash_combine(0, topic + 1), key);
}

static struct entry *_Atomic *bucket_of(uint64_t key) {
  return &buckets[key >> (64 - BUCKET_BITS)];
}

static struct entry *find_entry(struct entry *entry, uint64_t key) {
  while (entry && entry->key != key)
    entry = entry->next;
  return entry;
}

void *registry_find(enum topic topic, uint64_t key) {
  key = full_key(topic, key);
  struct entry *_Atomic *shortcut = &recent[key % ARRAY_LENGTH(recent)];
  struct entry *entry = *shortcut;
  if ((!entry || entry->key != key) && (entry = find_entry(*bucket_of(key), key)))
    atomic_store_explicit(shortcut, entry, memory_order_release);
  return entry ? (void *)entry->value : NULL;
}

void registry_put(enum topic topic, uint64_t key, const void *value) {
  key = full_key(topic, key);
  struct entry *_Atomic *bucket = bucket_of(key);
  struct entry *entry = find_entry(*bucket, key);
  if (entry) {
    entry->value = value;
  } else if (value && (entry = registry_allocate(sizeof *entry))) {
    *entry = (struct entry){*bucket, key, value};
    while (!atomic_compare_exchange_weak(bucket, &entry->next, entry))
      continue;
  }
}

static void *allocate_counted(size_t size) {
  static atomic_size_t used;
  return atomic_fetch_add(&used, size) < MOST_BYTES ? calloc(1, size) : NULL;
}

/* Scattered through TensorFlow's heap, each record would be on a page of its own. */
static void *allocate_packed(size_t size) {
  static AGENT_THREAD_LOCAL char *next, *end;
  size = (size + 15) & ~(size_t)15;
  if ((size_t)(end - next) < size) {
    char *block = allocate_counted(BLOCK_BYTES);
    if (!block)
      return NULL;
    next = block;
    end = block + BLOCK_BYTES;
  }
  next += size;
  return next - size;
}

void *registry_allocate(size_t size) {
  void *memory = size && size < BLOCK_BYTES / 8 ? allocate_packed(size) : allocate_counted(size);
  if (!memory)
    agent_unwatched("TensorFlow graphs built from here on (out of memory)",
                    "trace fewer functions");
  return memory;
}

const char *registry_copy(const char *string) {
  size_t size = strlen(string) + 1;
  char *copy = registry_allocate(size);
  return copy ? memcpy(copy, string, size) : "";
}

uint64_t hash_string(const char *string) {
  return hash_bytes(string, strlen(string));
}
