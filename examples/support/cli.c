#include "examples/support/cli.h"

#include "examples/support/progress.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <tfc.h>
#include <unistd.h>

void die(int status, const char *format, ...) {
  progress_erase();
  fprintf(stderr, "%s: ", program_invocation_short_name);
  va_list arguments;
  va_start(arguments, format);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  fputc('\n', stderr);
  exit(status);
}

void die_on_tfc_error(void) {
  if (tfc_error_status() != TFC_OK)
    die(EXIT_FAILURE, "%s", tfc_error_message());
}

void *must_allocate(size_t count, size_t size) {
  void *memory = calloc(count ? count : 1, size);
  if (!memory)
    die(EXIT_FAILURE, "out of memory for %zu items of %zu bytes; use a smaller batch or less data",
        count, size);
  return memory;
}

static bool is_blank(const char *text) {
  while (isspace((unsigned char)*text))
    text++;
  return *text == '\0';
}

bool parse_integer(const char *text, int64_t *value) {
  char *end;
  errno = 0;
  *value = strtoll(text, &end, 10);
  return errno == 0 && end != text && is_blank(end);
}

static bool parse_positive(const char *text, double *value) {
  char *end;
  *value = strtod(text, &end);
  return end != text && is_blank(end) && *value > 0 && *value <= FLT_MAX;
}

static bool parse_choice(const char *text, const char *words, int *position) {
  while (isspace((unsigned char)*text))
    text++;
  for (*position = 0; *words; ++*position) {
    size_t length = strcspn(words, "|");
    if (strncasecmp(text, words, length) == 0 && is_blank(text + length))
      return true;
    words += length + (words[length] == '|');
  }
  return false;
}

void use_named_device(const char *name) {
  if (!name)
    return;
  char type_name[32];
  const char *colon = strchr(name, ':');
  snprintf(type_name, sizeof type_name, "%.*s", (int)strcspn(name, ":"), name);
  int type;
  int64_t index = 0;
  if (!parse_choice(type_name, "cpu|cuda", &type) ||
      (colon && (!parse_integer(colon + 1, &index) || index < 0 || index > INT32_MAX)))
    die(EXIT_BAD_INPUT, "--device takes cpu, cuda or cuda:N, not '%s'", name);
  tfc_use_device((tfc_device){type == 0 ? TFC_DEVICE_CPU : TFC_DEVICE_CUDA, (int32_t)index});
  die_on_tfc_error();
}

static void store(const cli_option *option, const char *value) {
  if (option->text)
    *option->text = value;
  if (option->choice && !parse_choice(value, option->value_name, option->choice))
    die(EXIT_BAD_INPUT, "--%s takes one of %s, not '%s'", option->name, option->value_name, value);
  if (option->integer &&
      (!parse_integer(value, option->integer) || *option->integer < option->minimum))
    die(EXIT_BAD_INPUT, "--%s takes a whole number of at least %" PRId64 ", not '%s'", option->name,
        option->minimum, value);
  if (option->integer && option->maximum && *option->integer > option->maximum)
    die(EXIT_BAD_INPUT, "--%s takes at most %" PRId64 ", not '%s'", option->name, option->maximum,
        value);
  if (option->positive && !parse_positive(value, option->positive))
    die(EXIT_BAD_INPUT, "--%s takes a positive number such as 0.01, not '%s'", option->name, value);
}

static _Noreturn void show_help(const char *summary, const cli_option *options) {
  printf("usage: %s [options]\n\n%s\n\n", program_invocation_short_name, summary);
  for (; options->name; options++) {
    char usage[64];
    snprintf(usage, sizeof usage, "--%s %s", options->name,
             options->flag ? "" : options->value_name);
    if (strlen(usage) > 18)
      printf("  %s\n  %-18s %s\n", usage, "", options->help);
    else
      printf("  %-18s %s\n", usage, options->help);
  }
  printf("  %-18s %s\n", "--help", "show this text");
  exit(EXIT_SUCCESS);
}

static const cli_option *find_option(const cli_option *options, const char *argument) {
  size_t length = strcspn(argument, "=");
  for (; options->name && strncmp(argument, "--", 2) == 0; options++)
    if (strlen(options->name) == length - 2 &&
        strncmp(options->name, argument + 2, length - 2) == 0)
      return options;
  die(EXIT_BAD_INPUT, "unknown argument '%s'; --help lists the options", argument);
}

void cli_parse(int argc, char **argv, const char *summary, const cli_option *options) {
  for (int i = 1; i < argc; i++) {
    if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0)
      show_help(summary, options);
    const cli_option *option = find_option(options, argv[i]);
    const char *equals = strchr(argv[i], '=');
    if (option->flag && equals)
      die(EXIT_BAD_INPUT, "--%s takes no value", option->name);
    else if (option->flag)
      *option->flag = true;
    else if (equals || i + 1 < argc)
      store(option, equals ? equals + 1 : argv[++i]);
    else
      die(EXIT_BAD_INPUT, "--%s needs a value: %s", option->name, option->value_name);
  }
}

void need_writable_folder_of(const char *path) {
  char copy[PATH_MAX];
  struct stat status;
  snprintf(copy, sizeof copy, "%s", path);
  if (!*path || (!stat(path, &status) && S_ISDIR(status.st_mode)))
    die(EXIT_BAD_INPUT, "'%s' is not the name of a file; add one, such as model.safetensors", path);
  if (access(dirname(copy), W_OK))
    die(EXIT_BAD_INPUT, "cannot write %s: %s; name a file in a folder that you can write", path,
        strerror(errno));
}
