#include "report/doctor/doctor.h"

#include "common/base/log.h"
#include "common/base/system.h"
#include "common/settings/options.h"
#include "report/cli/command.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void finish_line(const char *format, va_list arguments) {
  char buffer[2 * PATH_MAX];
  struct text text = TEXT_OVER(buffer);
  text_vaddf(&text, format, arguments);
  puts(TEXT_OF(text_add_escaped, buffer));
  fflush(stdout);
}

void doctor_say(struct doctor *doctor, enum health health, const char *part, const char *format,
                ...) {
  static const char *const words[] = {"ok", "limit", "fault"};
  static const int colours[] = {32, 33, 31};
  doctor->has_fault |= health == HEALTH_FAULT;
  if (log_wants_colour(STDOUT_FILENO))
    printf("\033[1;%dm%-6s\033[0m%-12s ", colours[health], words[health], part);
  else
    printf("%-6s%-12s ", words[health], part);
  va_list arguments;
  va_start(arguments, format);
  finish_line(format, arguments);
  va_end(arguments);
}

void doctor_mend(const char *format, ...) {
  printf("%19s-> ", "");
  va_list arguments;
  va_start(arguments, format);
  finish_line(format, arguments);
  va_end(arguments);
}

static void read_last_line(const char *path, char *line, size_t capacity) {
  char *read = NULL;
  size_t size = 0;
  FILE *file = fopen(path, "r");
  line[0] = '\0';
  while (file && getline(&read, &size, file) > 0)
    if (read[0] != '\n')
      copy_string(line, capacity, read);
  line[strcspn(line, "\r\n")] = '\0';
  free(read);
  if (file)
    fclose(file);
}

void doctor_try(struct doctor *doctor, char *const *command, struct trial *trial) {
  static unsigned count;
  char output[PATH_MAX], errors[PATH_MAX];
  join_path(trial->folder, doctor->scratch, TEXT_OF(text_add_count, ++count));
  join_path(output, doctor->scratch, "stdout");
  join_path(errors, doctor->scratch, "stderr");
  for (size_t i = 0; i < option_count; i++)
    unsetenv(option_table[i].variable);
  setenv("TFC_DIR", trial->folder, 1);
  setenv("TFC_MIN_LOG_LEVEL", "3", 1);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output, O_WRONLY | O_CREAT | O_TRUNC,
                                   0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, errors, O_WRONLY | O_CREAT | O_TRUNC,
                                   0600);
  pid_t child;
  int status = 0, error = posix_spawnp(&child, command[0], &actions, NULL, command, environ);
  posix_spawn_file_actions_destroy(&actions);
  if (!error)
    waitpid(child, &status, 0);
  trial->status = error ? 127 : command_status(status);
  read_last_line(output, trial->output, sizeof trial->output);
  read_last_line(errors, trial->complaint, sizeof trial->complaint);
  if (error)
    COPY_STRING(trial->complaint, strerror(error));
}
