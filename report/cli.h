/* What the verbs of the tfc command share. */
#ifndef REPORT_CLI_H
#define REPORT_CLI_H

#include <stdbool.h>
#include <stddef.h>

enum { EXIT_DONE = 0, EXIT_FINDING = 1, EXIT_BAD_INPUT = 2 };

/* Prints one line to stderr, whatever the log level, and returns EXIT_BAD_INPUT. */
int cli_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The error for a word that is none of `known`, with a "did you mean". */
int cli_unknown(const char *what, const char *word, const char *const *known, size_t count,
                const char *help_command);

/* Matches --NAME VALUE or --NAME=VALUE at argv[*index], and moves past a separate value. `value`
 * is NULL if there is none. */
bool cli_flag(char **argv, int *index, const char *name, const char **value);
bool cli_is_help(const char *word);

/* Each takes the arguments from its own name on. */
int verb_run(int argc, char **argv);
int verb_report(int argc, char **argv);
int verb_agent_resolve(int argc, char **argv);
int verb_agent_finish(int argc, char **argv);

#endif
