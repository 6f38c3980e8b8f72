/* What the parsers of things that people type share. */
#ifndef COMMON_BASE_SYNTAX_H
#define COMMON_BASE_SYNTAX_H

#include "common/base/text.h"

#include <regex.h>

struct syntax_error {
  const char *at; /* the fault, in the text that was parsed */
  char message[512];
};

/* Keeps the first error that it is given, and returns false. */
bool syntax_fail(struct syntax_error *error, const char *at, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* "MESSAGE, at 'rest of the text'", for where there is no room for a caret. */
void text_add_syntax_error(struct text *text, const struct syntax_error *error);

const char *skip_blanks(const char *at);
/* The length of the letters, digits and underscores at `at`. */
size_t word_length(const char *at);
/* Moves past blanks and `token`, if that is next. A word must be whole, and may be in any case. */
bool take_token(const char **cursor, const char *token);
/* Moves past an unsigned decimal number, whatever the locale. */
bool take_number(const char **cursor, double *number);

/* The word of a list that is nearest to a mistyped one. Start it zeroed, but for `typed`. */
struct suggestion {
  const char *typed, *best;
  size_t distance;
};
void suggestion_consider(struct suggestion *suggestion, const char *known);

#define PATTERN_MAX_BYTES 1000

/* A POSIX extended regular expression that ignores case, and also takes \d. On failure `error`
 * points into `source`. Free it with regfree. */
bool pattern_compile(regex_t *pattern, const char *source, struct syntax_error *error);

static inline bool pattern_matches(const regex_t *pattern, const char *text) {
  return text && !regexec(pattern, text, 0, NULL, 0);
}

#endif
