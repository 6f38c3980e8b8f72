/* Parses a verb's arguments with getopt_long. */
#include "common/base/kinds.h"
#include "common/base/text.h"
#include "report/base/memory.h"
#include "report/cli/cli.h"
#include "report/cli/run_flags.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What getopt_long returns for an operand, and for the first flag that has no letter. */
enum { OPERAND = 1, FIRST_LONG_FLAG = 256 };

/* The verb's own flags, then those of `tfc run` if it takes them, then --help. */
struct flags {
  LIST(struct option) table;
  size_t own_count;
  char letters[32];
};

static void add_flag(struct flags *flags, const char *name, int has_arg, char letter) {
  int code = letter ? letter : FIRST_LONG_FLAG + (int)flags->table.count;
  *LIST_ADD(flags->table) = (struct option){name, has_arg, NULL, code};
  size_t used = strlen(flags->letters);
  if (letter)
    snprintf(flags->letters + used, sizeof flags->letters - used, "%c%s", letter,
             has_arg == required_argument ? ":" : "");
}

static struct flags flags_of(const struct cli_verb *verb) {
  /* '-' returns operands in order, whatever POSIXLY_CORRECT says. ':' leaves errors to us. */
  struct flags flags = {.letters = "-:"};
  for (const struct cli_option *option = verb->options; option->name; option++)
    add_flag(&flags, option->name, option->value_name ? required_argument : no_argument,
             option->letter);
  flags.own_count = flags.table.count;
  for (size_t i = 0; verb->takes_run_flags && i < run_flag_count(); i++)
    add_flag(&flags, run_flag_name(i),
             run_flag_is_switch(i) ? optional_argument : required_argument, 0);
  add_flag(&flags, "help", no_argument, 'h');
  (void)LIST_ADD(flags.table); /* getopt_long stops at a row of zeros */
  return flags;
}

static void print_help(const struct cli_verb *verb) {
  printf("usage: tfc %s %s\n\n%s\n%s", verb->name, verb->synopsis, verb->description,
         verb->options->name || verb->print_flags ? "\n" : "");
  for (const struct cli_option *option = verb->options; option->name; option++) {
    char flag[64];
    struct text text = TEXT_OVER(flag);
    if (option->letter)
      text_addf(&text, "-%c, ", option->letter);
    text_addf(&text, "--%s %s", option->name, option->value_name ? option->value_name : "");
    printf("  %-19s %s\n", flag, option->help);
  }
  if (verb->print_flags)
    verb->print_flags();
}

static int refuse_flag(const struct cli_verb *verb, const struct flags *flags, const char *word) {
  char help_command[64];
  size_t count = flags->table.count - 1;
  const char **names = allocate(count * sizeof *names);
  for (size_t i = 0; i < count; i++)
    names[i] = flags->table.items[i].name;
  snprintf(help_command, sizeof help_command, "tfc %s --help", verb->name);
  int status = cli_unknown("flag", word, names, count, help_command);
  free((void *)names);
  return status;
}

/* getopt_long also accepts a prefix, which a new flag could make ambiguous, and it reads `-output`
 * as `-o utput`. Both give NULL here. */
static const struct option *find_exact(const struct flags *flags, int code, const char *word) {
  const struct option *flag = flags->table.items;
  while (flag->name && flag->val != code)
    flag++;
  if (!flag->name)
    return NULL;
  bool is_exact = starts_with(word, "--") ? strcspn(word + 2, "=") == strlen(flag->name) : !word[2];
  return is_exact ? flag : NULL;
}

/* `value` is NULL if none was given. */
static int take_flag(struct cli_verb *verb, const struct flags *flags, const struct option *flag,
                     const char *value) {
  size_t index = flag - flags->table.items;
  if (index >= flags->own_count) {
    verb->has_run_flag = true;
    return run_flag_set(index - flags->own_count, value);
  }
  const struct cli_option *option = &verb->options[index];
  *option->value = option->value_name ? value : option->name;
  return *option->value ? EXIT_DONE
                        : cli_error("--%s needs a value: %s", option->name, option->help);
}

static int take_operand(struct cli_verb *verb, const char *word) {
  if (verb->operand_count == verb->most_operands)
    return cli_error("'%s' is one argument too many; usage: tfc %s %s", word, verb->name,
                     verb->synopsis);
  verb->operands[verb->operand_count++] = word;
  return EXIT_DONE;
}

static int take_words_after_dashes(struct cli_verb *verb, char **words) {
  int status = EXIT_DONE;
  if (verb->takes_command)
    verb->command = words;
  else
    while (*words && status == EXIT_DONE)
      status = take_operand(verb, *words++);
  return status;
}

bool cli_parse(struct cli_verb *verb, int argc, char **argv, int *status) {
  struct flags flags = flags_of(verb);
  bool wants_help = false;
  *status = EXIT_DONE;
  optind = 0; /* makes getopt_long forget any earlier command line */
  for (int at = 1; at < argc && *status == EXIT_DONE && !wants_help; at = optind) {
    const char *word = argv[at];
    int code = getopt_long(argc, argv, flags.letters, flags.table.items, NULL);
    if (code == -1) {
      *status = take_words_after_dashes(verb, argv + optind);
      break;
    }
    if (code == OPERAND && verb->most_operands) {
      *status = take_operand(verb, word);
      continue;
    }
    if (code == OPERAND && word[0] != '-') {
      verb->command = argv + at;
      break;
    }
    const struct option *flag = find_exact(&flags, code == ':' ? optopt : code, word);
    /* In `--html --json`, getopt_long takes the second flag for the value of the first. */
    bool took_a_flag = optind == at + 2 && starts_with(word, "--") && starts_with(optarg, "--");
    if (!flag)
      *status = refuse_flag(verb, &flags, word);
    else if (flag->val == 'h')
      wants_help = true;
    else
      *status = take_flag(verb, &flags, flag, code == ':' || took_a_flag ? NULL : optarg);
  }
  free(flags.table.items);
  if (wants_help)
    print_help(verb);
  return *status == EXIT_DONE && !wants_help;
}
