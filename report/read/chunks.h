/* Takes the chunks out of a process's files, past any damage. */
#ifndef REPORT_READ_CHUNKS_H
#define REPORT_READ_CHUNKS_H

#include "common/trace/trace_format.h"

#include <stdbool.h>
#include <stddef.h>

/* Where a chunk's frame lies in its file. */
struct frame_place {
  uint64_t offset, size;
};

/* `records` lasts until the visitor returns, and the visitor must not read another file. */
typedef void chunk_visitor(const struct chunk_header *header, const uint8_t *records,
                           struct frame_place extent, void *context);

struct file_damage {
  int error;              /* errno, if the file could not be read */
  uint64_t bytes;         /* that hold no valid frame */
  uint64_t offset;        /* of the first of those */
  bool only_cut;          /* the one fault is a last frame that ends early */
  uint32_t newer_version; /* of a chunk that this release cannot read, or 0 */
};

struct file_damage chunks_read_file(const char *path, chunk_visitor *visit, void *context);
/* Only the frames in `part`, whose size may reach past the end. */
struct file_damage chunks_read_part(const char *path, struct frame_place part, chunk_visitor *visit,
                                    void *context);

/* A copy of a live file. */
struct live_file {
  uint8_t *bytes;
  size_t size;
  const struct live_header *header; /* NULL if the file is missing or not valid */
};

struct live_file live_read(const char *path);
/* The next slot after `*index`, which starts at 0, or NULL. `is_whole` says whether its chunk can
 * be read. */
const struct live_slot *live_next_slot(const struct live_file *live, size_t *index, bool *is_whole);

#endif
