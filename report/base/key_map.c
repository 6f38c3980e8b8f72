#include "report/base/key_map.h"

#include "report/base/memory.h"

#include <stdlib.h>

static struct key_slot *slot_of(const struct key_map *map, uint64_t key) {
  size_t mask = map->capacity - 1, at = (key * 0x9E3779B97F4A7C15U) >> 32 & mask;
  while (map->slots[at].index && map->slots[at].key != key)
    at = (at + 1) & mask;
  return &map->slots[at];
}

size_t key_map_find(const struct key_map *map, uint64_t key) {
  return map->count ? slot_of(map, key)->index - 1 : KEY_ABSENT;
}

static void grow(struct key_map *map) {
  struct key_map old = *map;
  map->capacity = old.capacity ? 2 * old.capacity : 64;
  map->slots = allocate(map->capacity * sizeof *map->slots);
  for (size_t i = 0; i < old.capacity; i++)
    if (old.slots[i].index)
      *slot_of(map, old.slots[i].key) = old.slots[i];
  free(old.slots);
}

size_t key_map_add(struct key_map *map, uint64_t key, size_t most) {
  size_t index = key_map_find(map, key);
  if (index != KEY_ABSENT || map->count >= most)
    return index;
  if (2 * map->count >= map->capacity)
    grow(map);
  *slot_of(map, key) = (struct key_slot){key, ++map->count};
  return map->count - 1;
}

void key_map_free(struct key_map *map) {
  free(map->slots);
  *map = (struct key_map){0};
}
