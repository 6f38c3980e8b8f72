/* Text for a terminal, which can be paged, searched, saved and shown again. */
#ifndef REPORT_FORMATS_SCREEN_H
#define REPORT_FORMATS_SCREEN_H

#include "common/base/text.h"
#include "report/base/memory.h"

#include <stdio.h>

/* In a screen's text these switch a style on, and the last switches it off. No other control
 * character but the newline gets in. */
enum style { STYLE_BOLD = 1, STYLE_DIM, STYLE_MARKED, STYLE_FOUND, STYLE_PLAIN };

struct screen {
  LIST(char) text; /* with a NUL after `count`, if there is any */
  bool is_cut;
};

#define SCREEN_MAX_BYTES (64 << 20)

/* Both escape what they are given. The first also ends the line. */
void say(struct screen *screen, const char *format, ...) __attribute__((format(printf, 2, 3)));
void say_part(struct screen *screen, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* After an empty line, in bold. */
void say_heading(struct screen *screen, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void say_end(struct screen *screen);
void say_style(struct screen *screen, enum style style);
/* For lines that are escaped already. */
void say_raw(struct screen *screen, const char *text, size_t length);
void screen_free(struct screen *screen);

/* Without colour, marked values stand between asterisks. */
void screen_write(const struct screen *screen, FILE *out, bool colour);
/* To stdout, a page at a time if `pages`. */
void screen_show(const struct screen *screen, bool colour, bool pages);

/* Columns that are as wide as their widest cells. Zero it to start. */
#define TABLE_MAX_COLUMNS 8
struct table {
  LIST(char *) cells;     /* NULL ends a row */
  unsigned right_aligned; /* a bit for each column */
};

void table_cell(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));
void table_end_row(struct table *table);
/* A whole row, which ends with NULL. */
void table_row(struct table *table, ...) __attribute__((sentinel));
/* The first row is the heading. This frees the table. */
void say_table(struct screen *screen, struct table *table);

#endif
