/* The usual size of each op's output, by the op's place in the program. Sizes are the top 16 bits
 * of a float, so that they are logarithms. This runs for every op, and takes no lock: threads that
 * race may lose an update. */
#ifndef AGENT_BLAME_MAGNITUDES_H
#define AGENT_BLAME_MAGNITUDES_H

#include "agent/api/events.h"

#define OCTAVE 128
#define MAGNITUDE_BITS 15
#define MAGNITUDE_WAYS 4

union magnitude {
  struct {
    uint16_t usual;    /* the largest of the recent steps, before this one */
    uint16_t peak;     /* of all the steps before this one */
    uint16_t step_max; /* in this step */
    uint8_t step, steps_seen;
  };
  uint64_t word;
};

extern struct magnitude_entry {
  _Atomic uint64_t key, word;
} magnitude_entries[1 << MAGNITUDE_BITS];

static inline uint64_t magnitudes_key(const struct agent_op *op, uint32_t slot) {
  uint64_t place = (uint64_t)op->site << 40 ^ (uint64_t)op->scope << 20 ^ op->type.name;
  return (place * 0x9E3779B97F4A7C15U +
          ((uint64_t)op->forward.name << 24 ^ op->graph << 8 ^ slot) * 0xD6E8FEB86659FD93U) |
         1;
}

static inline struct magnitude_entry *magnitudes_first_entry(uint64_t key) {
  return &magnitude_entries[key >> (64 - MAGNITUDE_BITS) & -MAGNITUDE_WAYS];
}

/* Takes the place of another if need be. */
struct magnitude_entry *magnitudes_find(uint64_t key);
union magnitude magnitudes_begin_step(union magnitude history, uint64_t step);

/* Adds a size, and returns the history that it should be compared with. */
ALWAYS_INLINE union magnitude magnitudes_add(const struct agent_op *op, uint32_t slot,
                                             uint16_t size) {
  uint64_t key = magnitudes_key(op, slot);
  struct magnitude_entry *entry = magnitudes_first_entry(key);
  if (atomic_load_explicit(&entry->key, memory_order_relaxed) != key)
    entry = magnitudes_find(key);
  union magnitude history = {.word = atomic_load_explicit(&entry->word, memory_order_relaxed)};
  if (history.step != (uint8_t)op->step || !history.steps_seen)
    history = magnitudes_begin_step(history, op->step);
  history.step_max = size > history.step_max ? size : history.step_max;
  atomic_store_explicit(&entry->word, history.word, memory_order_relaxed);
  return history;
}

#endif
