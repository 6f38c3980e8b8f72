#include "runtime/io/jansson/layout.h"

#include <stdio.h>
#include <zlib.h>

struct checksum checkpoint_checksum(const struct checkpoint_file *file) {
  struct checksum checksum;
  uLong crc = 0;
  /* An empty tensor may have NULL for its data, which makes zlib start again. */
  for (size_t i = 0; i < file->count; i++)
    if (file->tensors[i].bytes)
      crc = crc32_z(crc, file->tensors[i].data, file->tensors[i].bytes);
  snprintf(checksum.digits, sizeof checksum.digits, "%08x", (unsigned)crc);
  return checksum;
}
