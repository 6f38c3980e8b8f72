#ifndef SYMBOLIZE_RESOLVER_SOURCE_LINES_H
#define SYMBOLIZE_RESOLVER_SOURCE_LINES_H

#include <stdint.h>
#include <stdio.h>

/* NULL if it is not a regular file, is over 16 MB, or was changed after `unchanged_since_ns`. */
FILE *source_open(const char *path, uint64_t unchanged_since_ns);

/* A line of a text file, without its ending and cut to 240 bytes, for the caller to free. NULL if
 * there is none, or if source_open refuses the file. */
char *source_line(const char *path, uint32_t line, uint64_t unchanged_since_ns);

#endif
