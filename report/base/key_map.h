/* Gives each 64-bit key an index, counting from 0 in the order of adding. Zero it to start. */
#ifndef REPORT_BASE_KEY_MAP_H
#define REPORT_BASE_KEY_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KEY_ABSENT SIZE_MAX

struct key_map {
  struct key_slot {
    uint64_t key;
    size_t index; /* plus 1; 0 if the slot is free */
  } * slots;
  size_t count, capacity;
};

size_t key_map_find(const struct key_map *map, uint64_t key);
/* Returns the key's index, adding it if it is new, or KEY_ABSENT if `most` leaves no room. */
size_t key_map_add(struct key_map *map, uint64_t key, size_t most);
void key_map_free(struct key_map *map);

#endif
