/* `tfc report --html`: one file, with the run's data as JSON and the scripts that show it. */
#ifndef REPORT_HTML_PAGE_H
#define REPORT_HTML_PAGE_H

#include "report/summary/summary.h"

#include <stdio.h>

/* The charts are of one process. This finds the summary's growth too. */
void report_html(FILE *out, struct summary *summary, struct process *process);

#endif
