/* Counts a process's ops and keeps the newest, whatever order its chunks come in. */
#ifndef REPORT_READ_LAST_OPS_H
#define REPORT_READ_LAST_OPS_H

#include "report/read/process.h"

struct kept_chunk {
  struct chunk_header header;
  uint8_t *records;
  uint64_t newest_id;
};

struct last_ops {
  size_t wanted;
  uint64_t count, newest_id, newest_step;
  LIST(struct kept_chunk) chunks;
};

/* Returns false if the chunk is not valid to its end. */
bool last_ops_take_chunk(struct last_ops *last, const struct chunk_header *header,
                         const uint8_t *records);
/* Moves the newest ops, oldest first, into the process. */
void last_ops_finish(struct last_ops *last, struct process *process);

#endif
