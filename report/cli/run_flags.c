#include "report/cli/run_flags.h"

#include "report/cli/cli.h"
#include "report/cli/command.h"

#include <stdio.h>
#include <stdlib.h>

size_t run_flag_count(void) {
  return option_count;
}

const char *run_flag_name(size_t index) {
  return option_table[index].flag;
}

bool run_flag_is_switch(size_t index) {
  return option_is_switch(&option_table[index]);
}

int run_flag_set(size_t index, const char *value) {
  static struct options trial;
  const struct option *option = &option_table[index];
  if (!value && !option_is_switch(option))
    return cli_error("--%s needs a value: %s", option->flag, option->expected);
  value = value ? value : "1";
  if (!option_set(option, value, &trial))
    return cli_error("--%s cannot be '%s': expected %s", option->flag, value, option->expected);
  const char *fault = command_filter_fault(option, &trial);
  if (fault)
    return cli_error("--%s is not valid %s", option->flag, fault);
  setenv(option->variable, value, 1);
  return EXIT_DONE;
}

void run_flags_print(void) {
  for (const struct option *option = option_table; option < option_table + option_count; option++) {
    char flag[64];
    snprintf(flag, sizeof flag, option_is_switch(option) ? "--%s[=%s]" : "--%s %s", option->flag,
             option->value_name);
    printf("  %-30s %s%s%s\n      %s\n", flag, option->variable, *option->fallback ? "=" : "",
           option->fallback, option->help);
  }
}
