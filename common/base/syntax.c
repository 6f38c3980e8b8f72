#include "common/base/syntax.h"

#include <ctype.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

/* regcomp copies a group for each repeat, so a short pattern could take all memory. */
#define MAX_REPEATS 1000
#define MAX_GROUP_DEPTH 20

bool syntax_fail(struct syntax_error *error, const char *at, const char *format, ...) {
  if (error->at)
    return false;
  struct text text = TEXT_OVER(error->message);
  va_list arguments;
  va_start(arguments, format);
  text_vaddf(&text, format, arguments);
  va_end(arguments);
  error->at = at;
  return false;
}

void text_add_syntax_error(struct text *text, const struct syntax_error *error) {
  if (*error->at)
    text_addf(text, "at '%.30s': %s", error->at, error->message);
  else
    text_addf(text, "at the end: %s", error->message);
}

const char *skip_blanks(const char *at) {
  return at + strspn(at, " \t\r\n\v\f"); /* all that isspace() takes */
}

size_t word_length(const char *at) {
  return strspn(at, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
}

bool take_token(const char **cursor, const char *token) {
  const char *at = skip_blanks(*cursor);
  size_t length = strlen(token);
  if (strncasecmp(at, token, length) != 0 || (word_length(token) && word_length(at + length)))
    return false;
  *cursor = at + length;
  return true;
}

bool take_number(const char **cursor, double *number) {
  const char *at = skip_blanks(*cursor);
  if (!isdigit((unsigned char)at[*at == '.']))
    return false;
  locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
  if (!plain)
    return false;
  char *end;
  *number = strtod_l(at, &end, plain);
  freelocale(plain);
  *cursor = end - (end[-1] == '.' && *end == '.'); /* as in 3..5 */
  return true;
}

void suggestion_consider(struct suggestion *suggestion, const char *known) {
  size_t length = strlen(suggestion->typed);
  size_t distance = length > 2 && starts_with(known, suggestion->typed)
                        ? 1
                        : edit_distance(suggestion->typed, known);
  if (distance < (suggestion->best ? suggestion->distance : length / 3 + 2) && distance < length) {
    suggestion->best = known;
    suggestion->distance = distance;
  }
}

/* Returns the closing bracket, or NULL. */
static const char *copy_class(const char *at, struct text *out) {
  const char *first = at + 1 + (at[1] == '^');
  for (; *at && (*at != ']' || at == first); at++) {
    const char *named_end = at >= first && starts_with(at, "[:") ? strstr(at, ":]") : NULL;
    int length = named_end ? (int)(named_end + 2 - at) : 1;
    if (starts_with(at, "\\d"))
      text_add(out, "0-9"), length = 2;
    else
      text_addf(out, "%.*s", length, at);
    at += length - 1;
  }
  text_add(out, "]");
  return *at ? at : NULL;
}

static uint64_t largest_repeat(const char *brace) {
  char *end;
  uint64_t least = strtoull(brace + 1, &end, 10);
  uint64_t most = *end == ',' ? strtoull(end + 1, NULL, 10) : 0;
  most = most > least ? most : least;
  return most > MAX_REPEATS ? MAX_REPEATS + 1 : most + (*end == ',' || !most);
}

/* Finds the usual faults, since regcomp does not say where they are. */
static bool translate(const char *source, struct text *out, struct syntax_error *error) {
  const char *opened[MAX_GROUP_DEPTH];
  size_t depth = 0;
  uint64_t repeats = 1;
  bool has_subject = false;
  for (const char *at = source; *at; at++) {
    const char *start = at;
    if (strchr("*+?{", *at) && !has_subject)
      return syntax_fail(error, at, "this '%c' has nothing to repeat; write .%c or \\%c", *at, *at,
                         *at);
    has_subject = !strchr("(|^*+", *at);
    /* A repeated group is copied too, which nesting would double again and again. */
    repeats *= *at == '{' ? largest_repeat(at) : *at == '+' && at[-1] == ')' ? 2 : 1;
    if (repeats > MAX_REPEATS)
      return syntax_fail(error, at, "a pattern may repeat %d times at most", MAX_REPEATS);
    if (*at == '(' && depth == MAX_GROUP_DEPTH)
      return syntax_fail(error, at, "groups may nest %d deep at most", MAX_GROUP_DEPTH);
    if (*at == ')' && !depth--)
      return syntax_fail(error, at, "this ')' closes nothing; write \\) for the character");
    if (*at == '(')
      opened[depth++] = at;
    if (*at == '\\' && (!*++at || isdigit((unsigned char)*at)))
      return syntax_fail(error, start,
                         *at ? "back-references are not supported"
                             : "this backslash escapes nothing");
    if (*start == '[' && !(at = copy_class(at, out)))
      return syntax_fail(error, start, "this '[' is never closed; write \\[ for the character");
    if (*start == '\\' && (*at == 'd' || *at == 'D'))
      text_add(out, *at == 'd' ? "[0-9]" : "[^0-9]");
    else if (*start != '[')
      text_addf(out, "%.*s", (int)(at + 1 - start), start);
  }
  return !depth || syntax_fail(error, opened[depth - 1],
                               "this '(' is never closed; write \\( for the character");
}

bool pattern_compile(regex_t *pattern, const char *source, struct syntax_error *error) {
  char translated[3 * PATTERN_MAX_BYTES + 8], reason[128];
  struct text out = TEXT_OVER(translated);
  if (strlen(source) > PATTERN_MAX_BYTES)
    return syntax_fail(error, source, "a pattern may have %d bytes at most", PATTERN_MAX_BYTES);
  if (!translate(source, &out, error))
    return false;
  int status = regcomp(pattern, translated, REG_EXTENDED | REG_ICASE);
  if (status)
    regerror(status, pattern, reason, sizeof reason);
  return !status || syntax_fail(error, source, "bad regular expression: %s", reason);
}
