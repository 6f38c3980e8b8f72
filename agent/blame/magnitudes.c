#include "agent/blame/magnitudes.h"

/* The usual size halves in 16 steps. One spike raises it only a little, and a new level soon. */
#define DECAY (OCTAVE / 16)
#define MOST_RISE OCTAVE
#define STEPS_TO_LEARN 4

_Alignas(64) struct magnitude_entry magnitude_entries[1 << MAGNITUDE_BITS];

struct magnitude_entry *magnitudes_find(uint64_t key) {
  struct magnitude_entry *set = magnitudes_first_entry(key), *place = NULL;
  for (int way = MAGNITUDE_WAYS; way--;) {
    uint64_t held = atomic_load_explicit(&set[way].key, memory_order_relaxed);
    if (held == key)
      return &set[way];
    place = held ? place : &set[way];
  }
  place = place ? place : &set[key >> 8 & (MAGNITUDE_WAYS - 1)];
  atomic_store_explicit(&place->word, 0, memory_order_relaxed);
  atomic_store_explicit(&place->key, key, memory_order_relaxed);
  return place;
}

static uint16_t raised(uint16_t level, uint16_t size, bool is_learning) {
  if (size <= level)
    return level;
  return is_learning || !level || size < level + MOST_RISE ? size : level + MOST_RISE;
}

union magnitude magnitudes_begin_step(union magnitude history, uint64_t step) {
  bool is_learning = history.steps_seen <= STEPS_TO_LEARN;
  history.usual =
      raised(history.usual > DECAY ? history.usual - DECAY : 0, history.step_max, is_learning);
  history.peak = raised(history.peak, history.step_max, is_learning);
  history.step_max = 0;
  history.step = step;
  history.steps_seen += history.steps_seen < UINT8_MAX;
  return history;
}
