#include "report/cli.h"

#include "common/text.h"

#include <stdio.h>
#include <string.h>

int cli_error(const char *format, ...) {
  char raw[8192], escaped[8192];
  struct text message = TEXT_OVER(raw), line = TEXT_OVER(escaped);
  va_list arguments;
  va_start(arguments, format);
  text_vaddf(&message, format, arguments);
  va_end(arguments);
  text_add_escaped(&line, raw);
  fprintf(stderr, "tfc: %s\n", escaped);
  return EXIT_BAD_INPUT;
}

int cli_unknown(const char *what, const char *word, const char *const *known, size_t count,
                const char *help_command) {
  char name[64];
  COPY_STRING(name, word + strspn(word, "-"));
  name[strcspn(name, "=")] = '\0';
  const char *nearest = NULL;
  size_t best = strlen(name) / 3 + 2;
  for (size_t i = 0; i < count; i++) {
    size_t distance =
        strlen(name) > 2 && starts_with(known[i], name) ? 1 : edit_distance(name, known[i]);
    if (distance < best)
      best = distance, nearest = known[i];
  }
  if (nearest)
    return cli_error("unknown %s '%s'; did you mean %s%s?", what, word, word[0] == '-' ? "--" : "",
                     nearest);
  return cli_error("unknown %s '%s'; `%s` lists them", what, word, help_command);
}

bool cli_flag(char **argv, int *index, const char *name, const char **value) {
  const char *word = argv[*index];
  if (!starts_with(word, "--") || !starts_with(word + 2, name))
    return false;
  const char *rest = word + 2 + strlen(name), *next = argv[*index + 1];
  if (*rest && *rest != '=')
    return false;
  *value = *rest ? rest + 1 : next && !starts_with(next, "--") ? argv[++*index] : NULL;
  return true;
}

bool cli_is_help(const char *word) {
  return !strcmp(word, "--help") || !strcmp(word, "-h");
}
