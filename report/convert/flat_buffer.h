/* Writes a FlatBuffer front to back, as no C library for them is packaged. Whatever is added is
 * linked from the offset `from`, in something that came before. */
#ifndef REPORT_CONVERT_FLAT_BUFFER_H
#define REPORT_CONVERT_FLAT_BUFFER_H

#include "report/base/memory.h"

#include <stdint.h>

typedef LIST(uint8_t) flat_buffer;

/* Returns the offset from which to link the root. */
size_t flat_begin(flat_buffer *buffer, const char identifier[4]);

#define FLAT_MAX_SLOTS 8
#define SLOT(number) (1U << (number))
/* Each slot in `slots` has four bytes, which start as `values`. Returns the offset of slot 0. */
size_t flat_table(flat_buffer *buffer, size_t from, unsigned slots,
                  const int32_t values[FLAT_MAX_SLOTS]);
/* `items` may be NULL for links to fill in. Returns the offset of the first. */
size_t flat_vector(flat_buffer *buffer, size_t from, const void *items, size_t count, size_t size);
void flat_string(flat_buffer *buffer, size_t from, const char *text);

/* The offset of a table's slot, or of a vector's link. */
static inline size_t flat_at(size_t first, size_t index) {
  return first + 4 * index;
}

#endif
