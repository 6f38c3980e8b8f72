/* Fills a process in from the records of its journal, steps and symbols. */
#ifndef REPORT_READ_JOURNAL_H
#define REPORT_READ_JOURNAL_H

#include "report/read/process.h"

struct journal_progress {
  bool has_process, has_end;
  struct rank_record rank; /* which overrides that of the process record */
  size_t kept_bytes;
  void (*visit_step)(const struct step_record *step, void *context); /* may be NULL */
  void *context;
};

/* Returns false if some record was not valid, or if the process has too many to keep. */
bool journal_take_chunk(struct process *process, struct journal_progress *progress,
                        const struct chunk_header *header, const uint8_t *records);

#endif
