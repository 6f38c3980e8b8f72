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

static void print_help(const struct cli_verb *verb) {
  printf("usage: tfc %s %s\n\n%s\n%s", verb->name, verb->synopsis, verb->description,
         verb->options->name ? "\n" : "");
  for (const struct cli_option *option = verb->options; option->name; option++) {
    char flag[64];
    struct text text = TEXT_OVER(flag);
    if (option->letter)
      text_addf(&text, "-%c, ", option->letter);
    text_addf(&text, "--%s %s", option->name, option->value_name ? option->value_name : "");
    printf("  %-19s %s\n", flag, option->help);
  }
}

static int refuse_flag(const struct cli_verb *verb, const char *word) {
  const char *names[32] = {"help"};
  char help_command[64];
  size_t count = 1;
  for (const struct cli_option *option = verb->options; option->name; option++)
    if (count < ARRAY_LENGTH(names))
      names[count++] = option->name;
  snprintf(help_command, sizeof help_command, "tfc %s --help", verb->name);
  return cli_unknown("flag", word, names, count, help_command);
}

static int take_flag(const struct cli_verb *verb, char **argv, int *index) {
  const char *word = argv[*index];
  for (const struct cli_option *option = verb->options; option->name; option++) {
    bool is_short = option->letter && word[1] == option->letter && !word[2];
    if (!option->value_name && (is_short || (word[1] == '-' && !strcmp(word + 2, option->name)))) {
      *option->value = word;
      return EXIT_DONE;
    }
    if (!option->value_name || !(is_short || cli_flag(argv, index, option->name, option->value)))
      continue;
    if (is_short)
      *option->value = argv[*index + 1] ? argv[++*index] : NULL;
    return *option->value ? EXIT_DONE
                          : cli_error("--%s needs a value: %s", option->name, option->help);
  }
  int status = verb->other_flag ? verb->other_flag(argv, index) : CLI_NOT_MINE;
  return status == CLI_NOT_MINE ? refuse_flag(verb, word) : status;
}

bool cli_parse(struct cli_verb *verb, int argc, char **argv, int *status) {
  bool flags_ended = false;
  *status = EXIT_DONE;
  for (int i = 1; i < argc && *status == EXIT_DONE; i++) {
    const char *word = argv[i];
    if (!flags_ended && !strcmp(word, "--") && verb->takes_command) {
      verb->command = argv + i + 1;
      break;
    }
    if (flags_ended || word[0] != '-' || !word[1]) {
      if (verb->operand_count == verb->most_operands)
        *status = cli_error("'%s' is one argument too many; usage: tfc %s %s", word, verb->name,
                            verb->synopsis);
      else
        verb->operands[verb->operand_count++] = word;
    } else if (!strcmp(word, "--")) {
      flags_ended = true;
    } else if (cli_is_help(word)) {
      print_help(verb);
      return false;
    } else {
      *status = take_flag(verb, argv, &i);
    }
  }
  return *status == EXIT_DONE;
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
