/* What the verbs of the tfc command share. */
#ifndef REPORT_CLI_CLI_H
#define REPORT_CLI_CLI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TFC_VERSION "0.3.0"

enum { EXIT_DONE = 0, EXIT_FINDING = 1, EXIT_BAD_INPUT = 2 };

/* Prints one line to stderr, whatever the log level, and returns EXIT_BAD_INPUT. */
int cli_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* The error for a word that is none of `known`, with a "did you mean". */
int cli_unknown(const char *what, const char *word, const char *const *known, size_t count,
                const char *help_command);

struct cli_option {
  const char *name;
  const char *value_name; /* NULL for a switch, whose value is then any text if it is given */
  const char *help;
  const char **value;
  char letter;
};

#define CLI_RUN_ID_OPTION(id)                                                                      \
  { "run-id", "ID", "read this launch, where a folder holds several; by default the newest", id, 0 }

#define CLI_PROCESS_OPTIONS(rank, number)                                                          \
  {"rank", "N", "take this rank", rank, 0}, {                                                      \
    "process", "N", "take this one of the rank's processes, from 0, as they started", number, 0    \
  }

struct cli_verb {
  const char *name, *synopsis, *description;
  const struct cli_option *options; /* ends with a NULL name */
  size_t most_operands;             /* if 0, the first word that is no flag starts the command */
  bool takes_command;               /* after -- */
  bool takes_run_flags;
  void (*print_flags)(void); /* adds to --help; may be NULL */

  /* What cli_parse found. */
  const char *operands[2];
  size_t operand_count;
  char **command;
  bool has_run_flag;
};

/* Returns false if the verb should end at once with `status`, as after --help or an error. */
bool cli_parse(struct cli_verb *verb, int argc, char **argv, int *status);
/* Leaves `count` alone if there is no value. Returns false after printing an error. */
bool cli_count(const char *flag, const char *value, uint64_t most, uint64_t *count);

/* Likewise for --steps, which gives all of them if there is no value. */
bool cli_steps(const char *value, uint64_t *first, uint64_t *last);

/* Each takes the arguments from its own name on. */
int verb_run(int argc, char **argv);
int verb_repro(int argc, char **argv);
int verb_report(int argc, char **argv);
int verb_profile(int argc, char **argv);
int verb_export(int argc, char **argv);
int verb_debug(int argc, char **argv);
int verb_diff(int argc, char **argv);
int verb_convert(int argc, char **argv);
int verb_attach(int argc, char **argv);
int verb_doctor(int argc, char **argv);
int verb_doctor_probe(int argc, char **argv);
int verb_agent_resolve(int argc, char **argv);
int verb_agent_finish(int argc, char **argv);
int verb_agent_prune(int argc, char **argv);

#endif
