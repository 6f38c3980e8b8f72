#include "report/cli/cli.h"

#include "common/base/kinds.h"
#include "common/base/syntax.h"
#include "common/settings/option_values.h"
#include "common/settings/options.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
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
  struct suggestion suggestion = {.typed = name};
  for (size_t i = 0; i < count; i++)
    suggestion_consider(&suggestion, known[i]);
  if (suggestion.best)
    return cli_error("unknown %s '%s'; did you mean %s%s?", what, word, word[0] == '-' ? "--" : "",
                     suggestion.best);
  return cli_error("unknown %s '%s'; `%s` lists them", what, word, help_command);
}

bool cli_count(const char *flag, const char *value, uint64_t most, uint64_t *count) {
  if (!value)
    return true;
  char *end = NULL;
  value = skip_blanks(value);
  *count = *value >= '0' && *value <= '9' ? strtoull(value, &end, 10) : 0;
  if (end && !*skip_blanks(end) && *count <= most)
    return true;
  cli_error("--%s needs a number from 0 to %" PRIu64, flag, most);
  return false;
}

bool cli_steps(const char *value, uint64_t *first, uint64_t *last) {
  struct step_window window;
  if (!parse_step_window(value ? value : "all", &window))
    return !cli_error("--steps needs a window such as 100-120, 100- or 100");
  *first = window.first;
  *last = window.last;
  return true;
}
