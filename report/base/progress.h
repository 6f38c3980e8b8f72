/* Shows on stderr how far long work has got: in place on a terminal, else a line now and then. */
#ifndef REPORT_BASE_PROGRESS_H
#define REPORT_BASE_PROGRESS_H

#include <stdint.h>

/* Cheap enough to call for each chunk. Work that takes under a second shows nothing. */
void progress_show(const char *what, uint64_t done, uint64_t total);
void progress_end(void);

#endif
