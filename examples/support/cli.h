/* Command lines and fatal errors. */
#ifndef EXAMPLES_SUPPORT_CLI_H
#define EXAMPLES_SUPPORT_CLI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXIT_BAD_INPUT 2

/* An option stores its value through whichever one of its pointers is set. */
typedef struct cli_option {
  const char *name;
  const char *value_name; /* "N"; for a choice, the words themselves: "mlp|conv" */
  const char *help;
  bool *flag;
  const char **text;
  int *choice; /* the word's position */
  int64_t *integer;
  int64_t minimum, maximum; /* of an integer; a maximum of 0 means none */
  double *positive;
} cli_option;

/* The list ends with a NULL name. Exits after --help or bad usage. */
void cli_parse(int argc, char **argv, const char *summary, const cli_option *options);

#define DEVICE_HELP "cpu, cuda, or cuda:N for another GPU than the first (default cpu)"
/* Makes new tensors go to the device of that name, or exits. NULL is the CPU. */
void use_named_device(const char *name);

/* Accepts decimal digits with spaces around them. */
bool parse_integer(const char *text, int64_t *value);

/* Prints "program: message" and exits. */
__attribute__((format(printf, 2, 3))) _Noreturn void die(int status, const char *format, ...);
void die_on_tfc_error(void);
/* So that a long run does not end in a file that cannot be written. */
void need_writable_folder_of(const char *path);
/* Zeroed memory, or death. */
void *must_allocate(size_t count, size_t size);

#endif
