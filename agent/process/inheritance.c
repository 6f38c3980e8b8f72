#include "agent/process/inheritance.h"

#include "common/base/kinds.h"
#include "common/base/system.h"
#include "common/base/text.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Not setenv(): a shell has its own, which is not ready before its main(). */
static void export_variable(const char *name, const char *value) {
  size_t count = 0, place = SIZE_MAX, length = strlen(name);
  for (; environ && environ[count]; count++)
    if (!strncmp(environ[count], name, length) && environ[count][length] == '=')
      place = count;
  if (place < count && !strcmp(environ[place] + length + 1, value))
    return;
  size_t array_bytes = (count + 2) * sizeof *environ, entry_bytes = length + strlen(value) + 2;
  char **grown = calloc(1, array_bytes + entry_bytes);
  if (!grown)
    return;
  if (count)
    memcpy(grown, environ, count * sizeof *environ);
  char *entry = (char *)grown + array_bytes;
  snprintf(entry, entry_bytes, "%s=%s", name, value);
  grown[place < count ? place : count] = entry;
  /* Kept reachable, so that the host's leak checker stays quiet. */
  static char **volatile exported[2];
  exported[exported[0] != NULL] = environ = grown;
}

static bool is_a_shell(const char *name) {
  static const char *const shells[] = {"sh",  "bash", "dash", "ash", "zsh",
                                       "ksh", "mksh", "fish", "csh", "tcsh"};
  for (size_t i = 0; i < ARRAY_LENGTH(shells); i++)
    if (!strcmp(name + (*name == '-'), shells[i]))
      return true;
  return false;
}

/* As opposed to running a script, or the command after -c. */
static bool reads_typed_commands(void) {
  char words[4096];
  ssize_t size = read_text_file("/proc/self/cmdline", words, sizeof words);
  for (const char *word = words + (size > 0 ? strlen(words) + 1 : 0); word < words + size;
       word += strlen(word) + 1) {
    if (!strcmp(word, "--rcfile") || !strcmp(word, "--init-file"))
      word += strlen(word) + 1;
    else if (*word != '-' || (word[1] != '-' && strchr(word, 'c')))
      return false;
    if (word >= words + size)
      break;
  }
  return size > 0;
}

void inheritance_pass_on(const struct launch *launch) {
  if (!is_a_shell(program_invocation_short_name) || !reads_typed_commands()) {
    export_variable("TFC_RUN_ID", launch->id);
    export_variable("TFC_DIR", launch->folder);
    return;
  }
  /* A shell reads the array that it was started with, so the values are emptied where they lie. */
  for (char **entry = environ; entry && *entry; entry++) {
    char *value = strchr(*entry, '=');
    if ((starts_with(*entry, "TFC_RUN_ID=") && launch_made_id(value + 1)) ||
        (starts_with(*entry, "TFC_DIR=") && launch_made_folder(value + 1)))
      value[1] = '\0';
  }
}
