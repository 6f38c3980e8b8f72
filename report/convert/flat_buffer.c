#include "report/convert/flat_buffer.h"

#include <string.h>

#define VECTOR_ALIGNMENT 16

static size_t append(flat_buffer *buffer, const void *bytes, size_t size) {
  size_t offset = buffer->count;
  buffer->items = list_reserve(buffer->items, &buffer->capacity, offset + size + 1, 1);
  if (bytes)
    memcpy(buffer->items + offset, bytes, size);
  buffer->count += size;
  return offset;
}

/* Pads until `ahead` more bytes would end on a multiple of `alignment`. */
static void align(flat_buffer *buffer, size_t alignment, size_t ahead) {
  append(buffer, NULL, (alignment - (buffer->count + ahead) % alignment) % alignment);
}

static void link_here(flat_buffer *buffer, size_t from) {
  memcpy(buffer->items + from, &(uint32_t){buffer->count - from}, sizeof(uint32_t));
}

size_t flat_begin(flat_buffer *buffer, const char identifier[4]) {
  size_t root = append(buffer, NULL, sizeof(uint32_t));
  append(buffer, identifier, 4);
  return root;
}

size_t flat_table(flat_buffer *buffer, size_t from, unsigned slots,
                  const int32_t values[FLAT_MAX_SLOTS]) {
  uint16_t layout[2 + FLAT_MAX_SLOTS] = {sizeof layout, 4 + 4 * FLAT_MAX_SLOTS};
  for (int slot = 0; slot < FLAT_MAX_SLOTS; slot++)
    layout[2 + slot] = slots & SLOT(slot) ? 4 + 4 * slot : 0;
  align(buffer, 4, 0);
  append(buffer, layout, sizeof layout);
  link_here(buffer, from);
  append(buffer, &(int32_t){sizeof layout}, sizeof(int32_t));
  return append(buffer, values, FLAT_MAX_SLOTS * sizeof *values);
}

size_t flat_vector(flat_buffer *buffer, size_t from, const void *items, size_t count, size_t size) {
  align(buffer, VECTOR_ALIGNMENT, sizeof(uint32_t));
  link_here(buffer, from);
  append(buffer, &(uint32_t){count}, sizeof(uint32_t));
  return append(buffer, items, count * size);
}

void flat_string(flat_buffer *buffer, size_t from, const char *text) {
  flat_vector(buffer, from, text, strlen(text), 1);
  append(buffer, NULL, 1);
}
