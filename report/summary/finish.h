/* Makes a run folder readable on another machine: saves symbols, source lines and the report. */
#ifndef REPORT_SUMMARY_FINISH_H
#define REPORT_SUMMARY_FINISH_H

#include "report/summary/summary.h"

/* Does nothing for a process that is running, ran elsewhere, or has its symbols already. */
void finish_process(struct process *process);
/* Finishes each process and writes the report. A file that cannot be written is left out. */
void finish_run(struct summary *summary);

#endif
