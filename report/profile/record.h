#ifndef REPORT_PROFILE_RECORD_H
#define REPORT_PROFILE_RECORD_H

#include "report/read/op_index.h"
#include "report/read/run.h"

/* Asks every process of the run that is alive here to trace its next `count` steps, and waits until
 * `watched` has. Returns false after printing an error. */
bool record_steps(const struct run *run, const struct process *watched, uint64_t count,
                  struct range *steps);

#endif
