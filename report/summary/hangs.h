/* Finds the collective that a job is stuck in, from what its ranks left in their live files. */
#ifndef REPORT_SUMMARY_HANGS_H
#define REPORT_SUMMARY_HANGS_H

#include "report/read/run.h"

struct hang {
  struct process *waiter;
  struct live_collective collective; /* that it waits in */
  uint32_t missing_rank;             /* or the one that called something else */
  uint64_t step;
  char headline[384], explanation[1024];
  const char *hint;
};

bool hang_find(struct hang *hang, struct run *run);
/* How long a process that has not ended has run no op, as far as can be told; else 0. */
uint64_t process_idle_ns(const struct process *process);
/* "its last op was aten::mm at train.py:12, 3.5 min ago" */
void text_add_last_activity(struct text *text, struct process *process);

#endif
