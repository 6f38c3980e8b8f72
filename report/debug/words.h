/* Splits a command line into flags, an operand and a redirection. */
#ifndef REPORT_DEBUG_WORDS_H
#define REPORT_DEBUG_WORDS_H

#include "common/base/syntax.h"

#define LINE_MAX_BYTES 4096
#define COMMAND_MAX_FLAGS 12

struct flag {
  const char *brief, *full; /* "-n", which may be NULL, and "--node_name_filter" */
  const char *value_name;   /* NULL for a switch. A FILTER may be several words. */
  const char *help;
};

/* Every string points into `text`, at the offset that it had in the line. So an error can point at
 * its place. */
struct words {
  char text[LINE_MAX_BYTES + 1];
  const struct flag *flags; /* ends with a NULL `full` */
  const char *values[COMMAND_MAX_FLAGS];
  const char *operand; /* "" if there is none */
  const char *file;    /* after '>', or NULL */
  bool appends;
};

/* Parses `text` from `start` on. In an expression, '>' may also compare. */
bool words_parse(struct words *words, char *start, bool operand_is_expression,
                 struct syntax_error *error);
/* By the flag's full name. NULL if it was not given, and some text for a switch that was. */
const char *words_flag(const struct words *words, const char *full);
/* Leaves `count` alone if the flag was not given. */
bool words_count(const struct words *words, const char *full, uint64_t *count,
                 struct syntax_error *error);
bool parse_count(const char *text, uint64_t *count, struct syntax_error *error);
/* Gives the position of the flag's value among `choices`, which end with NULL; 0 by default. */
bool words_choice(const struct words *words, const char *full, const char *const *choices,
                  int *choice, struct syntax_error *error);

/* A flag's regular expression, which matches everything if the flag was not given. */
struct pattern {
  bool is_given;
  regex_t compiled;
};

bool words_pattern(const struct words *words, const char *full, struct pattern *pattern,
                   struct syntax_error *error);
bool pattern_allows(const struct pattern *pattern, const char *text);
void patterns_free(struct pattern *patterns, size_t count);

#endif
