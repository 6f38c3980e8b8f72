/* The flags of `tfc run`, which `tfc attach` and `tfc debug` take too: one for each TFC_* option.
 * This hides the table of options, whose `struct option` would clash with that of getopt.h. */
#ifndef REPORT_CLI_RUN_FLAGS_H
#define REPORT_CLI_RUN_FLAGS_H

#include <stdbool.h>
#include <stddef.h>

size_t run_flag_count(void);
const char *run_flag_name(size_t index);
/* A switch takes a value only after '=', so the next word can be the command. */
bool run_flag_is_switch(size_t index);
/* Sets the flag's variable, for this process and the command. `value` is NULL if none was given.
 * Returns an exit status. */
int run_flag_set(size_t index, const char *value);
void run_flags_print(void);

#endif
