#include "report/base/memory.h"

#include "report/cli/cli.h"

#include <stdlib.h>
#include <string.h>

static void *checked(void *memory) {
  if (!memory)
    exit(cli_error("out of memory; raise the limit, or read the run on a larger machine"));
  return memory;
}

void *allocate(size_t bytes) {
  return checked(calloc(1, bytes ? bytes : 1));
}

void *duplicate(const void *bytes, size_t size) {
  return memcpy(allocate(size), bytes, size);
}

char *duplicate_string(const char *string) {
  return duplicate(string, strlen(string) + 1);
}

void *list_reserve(void *items, size_t *capacity, size_t wanted, size_t item_bytes) {
  if (wanted <= *capacity)
    return items;
  size_t grown = wanted > 2 * *capacity ? wanted : 2 * *capacity;
  char *moved = checked(reallocarray(items, grown, item_bytes));
  memset(moved + *capacity * item_bytes, 0, (grown - *capacity) * item_bytes);
  *capacity = grown;
  return moved;
}
