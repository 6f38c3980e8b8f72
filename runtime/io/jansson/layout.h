/* What the reader and the writer of checkpoints agree on. */
#ifndef RUNTIME_IO_JANSSON_LAYOUT_H
#define RUNTIME_IO_JANSSON_LAYOUT_H

#include "runtime/io/checkpoint_file.h"

#define METADATA_KEY "__metadata__"
#define VERSION_KEY "tfc_version"
#define ARCHITECTURE_KEY "tfc_architecture"
#define CHECKSUM_KEY "tfc_checksum"
#define FIRST_VERSION_WITH_CHECKSUM 2
#define MAX_HEADER_BYTES (16 << 20)

static const struct {
  const char *name;
  size_t size;
} stored_types[STORED_OTHER] = {{"F32", 4}, {"F64", 8}, {"I64", 8}};

struct checksum {
  char digits[9];
};

/* The CRC-32 of the tensors' data, in hexadecimal. They must be sorted by name: that order survives
 * another safetensors writer, which may store them in its own. */
struct checksum checkpoint_checksum(const struct checkpoint_file *file);

#endif
