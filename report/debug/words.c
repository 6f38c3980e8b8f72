#include "report/debug/words.h"

#include "common/base/kinds.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Moves past one character, or past a whole quotation or square bracket that is closed. */
static char *skip_unit(char *at) {
  if (*at == '\\' && at[1])
    return at + 2;
  int depth = *at == '[';
  for (char *end = at + 1; strchr("\"'`[", *at) && *end; end++) {
    if (*end == '\\' && end[1])
      end++;
    else if (*at == '[' ? !(depth += (*end == '[') - (*end == ']')) : *end == *at)
      return end + 1;
  }
  return at + 1;
}

static char *word_end(char *at) {
  while (*at && !isspace((unsigned char)*at))
    at = skip_unit(at);
  return at;
}

/* Ends the text at `end`, and drops blanks and quotes round it. */
static char *cut_out(char *start, char *end) {
  while (end > start && isspace((unsigned char)end[-1]))
    end--;
  bool is_quoted = end - start >= 2 && strchr("\"'", *start) && skip_unit(start) == end;
  end[-is_quoted] = '\0';
  return start + is_quoted;
}

static const struct flag *find_flag(const struct words *words, const char *word, size_t length) {
  for (const struct flag *flag = words->flags; flag && flag->full; flag++)
    if ((strlen(flag->full) == length && !strncmp(flag->full, word, length)) ||
        (flag->brief && strlen(flag->brief) == length && !strncmp(flag->brief, word, length)))
      return flag;
  return NULL;
}

static const struct flag *flag_at(const struct words *words, const char *word) {
  return find_flag(words, word, strcspn(word, starts_with(word, "--") ? " \t=" : " \t"));
}

static bool takes_filter(const struct flag *flag) {
  return flag && flag->value_name && !strcmp(flag->value_name, "FILTER");
}

/* Tells `> out.txt` from `> 1e4` and from "> `x`". */
static bool is_file_name(char *target) {
  char *end = word_end(target);
  const char *after_number = target + (*target == '-');
  double number;
  if (*skip_blanks(end) ||
      (take_number(&after_number, &number) && !isalpha((unsigned char)end[-1])))
    return false;
  return strchr("\"'", *target) ? skip_unit(target) == end
                                : !strpbrk(target, "`()\"'") && !starts_with(target, "np.");
}

static bool take_redirection(struct words *words, char *start, bool has_expression,
                             struct syntax_error *error) {
  char *arrow = NULL;
  const struct flag *flag = NULL;
  for (char *at = (char *)skip_blanks(start); *at; at = (char *)skip_blanks(at)) {
    char *end = word_end(at);
    /* The value of a flag, as in `-e >5ms`, is no redirection. */
    for (char *unit = at + (flag && flag->value_name); unit < end; unit = skip_unit(unit))
      arrow = *unit == '>' && unit[1] != '=' ? unit : arrow;
    flag = flag_at(words, at);
    has_expression |= takes_filter(flag);
    at = end;
  }
  char *target = arrow ? (char *)skip_blanks(arrow + 1) : NULL;
  if (!arrow || (has_expression && !(*target && is_file_name(target))))
    return true;
  if (!*target)
    return syntax_fail(error, arrow, "expected a file's name after '>'");
  words->file = cut_out(target, target + strlen(target));
  words->appends = arrow > start && arrow[-1] == '>';
  arrow[-words->appends] = '\0';
  return true;
}

static bool refuse_flag(const struct words *words, char *word, struct syntax_error *error) {
  *word_end(word) = '\0';
  struct suggestion suggestion = {.typed = word};
  for (const struct flag *flag = words->flags; flag && flag->full; flag++)
    suggestion_consider(&suggestion, flag->full);
  if (suggestion.best && word[1] == '-')
    return syntax_fail(error, word, "unknown flag %s; did you mean %s?", word, suggestion.best);
  return syntax_fail(error, word, "unknown flag %s; -h lists this command's flags", word);
}

static bool looks_like_flag(const char *word) {
  return word[0] == '-' && (isalpha((unsigned char)word[1]) || word[1] == '-');
}

/* Takes one word, or all up to the next flag, and moves the cursor past. */
static char *take_words(const struct words *words, char **cursor, bool several,
                        bool is_expression) {
  char *start = *cursor, *end = word_end(start), *next;
  while (*(next = (char *)skip_blanks(end)) && several && !flag_at(words, next) &&
         (is_expression || !looks_like_flag(next)))
    end = word_end(next);
  *cursor = next;
  return cut_out(start, end);
}

bool words_parse(struct words *words, char *start, bool operand_is_expression,
                 struct syntax_error *error) {
  if (!take_redirection(words, start, operand_is_expression, error))
    return false;
  const char *none = words->operand = start + strlen(start);
  for (char *at = (char *)skip_blanks(start); *at;) {
    const struct flag *flag = flag_at(words, at);
    if (!flag && looks_like_flag(at) && !operand_is_expression)
      return refuse_flag(words, at, error);
    if (!flag && words->operand != none)
      return syntax_fail(error, at, "this command takes one argument at most");
    if (!flag) {
      words->operand = take_words(words, &at, true, operand_is_expression);
      continue;
    }
    const char *name = at;
    at += strcspn(at, " \t=");
    at = (char *)skip_blanks(at + (*at == '='));
    if (flag->value_name && !*at)
      return syntax_fail(error, name, "%s needs %s: %s", flag->full, flag->value_name, flag->help);
    words->values[flag - words->flags] =
        flag->value_name ? take_words(words, &at, takes_filter(flag), false) : name;
  }
  return true;
}

const char *words_flag(const struct words *words, const char *full) {
  const struct flag *flag = find_flag(words, full, strlen(full));
  return flag ? words->values[flag - words->flags] : NULL;
}

bool parse_count(const char *text, uint64_t *count, struct syntax_error *error) {
  size_t digits = strspn(text, "0123456789");
  if (!digits || text[digits] || digits > 18)
    return syntax_fail(error, text + (digits > 18 ? 0 : digits), "expected a whole number");
  *count = strtoull(text, NULL, 10);
  return true;
}

bool words_count(const struct words *words, const char *full, uint64_t *count,
                 struct syntax_error *error) {
  const char *value = words_flag(words, full);
  return !value || parse_count(value, count, error);
}

bool words_choice(const struct words *words, const char *full, const char *const *choices,
                  int *choice, struct syntax_error *error) {
  char buffer[256];
  struct text list = TEXT_OVER(buffer);
  const char *value = words_flag(words, full);
  for (*choice = 0; choices[*choice]; ++*choice) {
    if (!value || !strcasecmp(value, choices[*choice]))
      return true;
    text_addf(&list, "%s%s", *choice ? ", " : "", choices[*choice]);
  }
  return syntax_fail(error, value, "expected one of %s", buffer);
}

bool words_pattern(const struct words *words, const char *full, struct pattern *pattern,
                   struct syntax_error *error) {
  const char *value = words_flag(words, full);
  pattern->is_given = value && pattern_compile(&pattern->compiled, value, error);
  return !value || pattern->is_given;
}

bool pattern_allows(const struct pattern *pattern, const char *text) {
  return !pattern->is_given || pattern_matches(&pattern->compiled, text);
}

void patterns_free(struct pattern *patterns, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (patterns[i].is_given)
      regfree(&patterns[i].compiled);
}
