#include "hooks/tensorflow/registry.h"

#include "agent/api/events.h"

#include <stdlib.h>
#include <string.h>

#define BLOCK_BYTES (16 << 10)
/* Enough for some millions of nodes. Only a program that retraces without end gets there. */
#define MOST_BYTES ((size_t)1 << 30)

static struct memo entries;

static uint64_t full_key(enum topic topic, uint64_t key) {
  return hash_combine(hash_combine(0, topic + 1), key);
}

static void say_memory_ran_out(void) {
  agent_blind("TensorFlow graphs built from here on (out of memory)", "trace fewer functions");
}

void *registry_find(enum topic topic, uint64_t key) {
  return (void *)memo_find(&entries, full_key(topic, key));
}

void registry_put(enum topic topic, uint64_t key, const void *value) {
  if ((value || registry_find(topic, key)) &&
      !memo_put_growing(&entries, full_key(topic, key), (uintptr_t)value))
    say_memory_ran_out();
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
    say_memory_ran_out();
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
