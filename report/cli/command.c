#include "report/cli/command.h"

#include "common/base/log.h"
#include "common/base/system.h"
#include "common/filter/filter.h"
#include "report/cli/cli.h"
#include "report/summary/finish.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

const char *command_filter_fault(const struct option *option, const struct options *options) {
  const char *source = (const char *)options + option->offset;
  if (strcmp(option->value_name, "FILTER") != 0 || !*source)
    return NULL;
  struct syntax_error error = {0};
  struct filter_context context = {.only_checks = true,
                                   .takes_bare_name = !strcmp(option->flag, "watch")};
  filter_free(filter_parse(source, context, &error));
  return error.at ? TEXT_OF(text_add_syntax_error, &error) : NULL;
}

bool command_find_agent(char agent[PATH_MAX]) {
  return command_find_library(agent, AGENT_FILE) ||
         !cli_error("cannot find " AGENT_FILE "; keep it beside tfc, or in ../lib");
}

bool command_find_library(char path[PATH_MAX], const char *name) {
  static const char *const relative_folders[] = {".", "../lib"};
  char folder[PATH_MAX], searched[PATH_MAX], candidate[PATH_MAX];
  if (!realpath("/proc/self/exe", folder))
    return false;
  folder[base_name(folder) - folder] = '\0';
  for (size_t i = 0; i < ARRAY_LENGTH(relative_folders); i++)
    if (join_path(searched, folder, relative_folders[i]) && join_path(candidate, searched, name) &&
        realpath(candidate, path))
      return true;
  return false;
}

/* Last, as a sanitizer's runtime or an allocator may need to be first. */
static void append_to_variable(const char *name, const char *entry) {
  const char *old = getenv(name);
  size_t capacity = (old ? strlen(old) : 0) + strlen(entry) + 2;
  char *value = allocate(capacity);
  snprintf(value, capacity, "%s%s%s", is_set(old) ? old : "", is_set(old) ? ":" : "", entry);
  setenv(name, value, 1);
  free(value);
}

int command_preload_agent(void) {
  char agent[PATH_MAX];
  if (!command_find_agent(agent))
    return EXIT_BAD_INPUT;
  if (strpbrk(agent, ":;"))
    return cli_error("cannot preload %s, as its path has a ':' or ';'; move it", agent);
  bool has_space = strchr(agent, ' ');
  append_to_variable("LD_PRELOAD", has_space ? AGENT_FILE : agent);
  /* The agent gives this as ASan's default, which a program's own defaults would replace. */
  append_to_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
  /* A space separates the entries of LD_PRELOAD, but not those of the search path. */
  if (has_space) {
    agent[base_name(agent) - agent] = '\0';
    append_to_variable("LD_LIBRARY_PATH", agent);
  }
  return EXIT_DONE;
}

int command_prepare(struct launch *launch, const char *program) {
  int status = command_preload_agent();
  static struct options options;
  options = *options_get();
  if (launch_made_id(options.run_id))
    options.run_id[0] = '\0';
  if (launch_made_folder(options.dir))
    options.dir[0] = '\0';
  launch_identify(launch, &options, program);
  setenv("TFC_RUN_ID", launch->id, 1);
  setenv("TFC_DIR", launch->folder, 1);
  return status;
}

int command_refuse(const char *program, int error) {
  cli_error("cannot run %s: %s", program, strerror(error));
  return error == ENOENT ? 127 : 126;
}

int command_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

/* The agent has closed the run by itself, unless the last process was killed or replaced. */
static bool needs_finishing(const struct run *run) {
  LIST_EACH (process, run->processes) {
    if (process->state != PROCESS_ENDED && process->state != PROCESS_STOPPED)
      return true;
    if (process->totals.ending == ENDING_EXEC && !process->has_symbols_file)
      return true;
  }
  return false;
}

bool command_can_make_folder(const char *folder, char nearest[PATH_MAX]) {
  char trial[PATH_MAX];
  copy_string(nearest, PATH_MAX, folder);
  for (char *slash;
       access(nearest, F_OK) && errno == ENOENT && (slash = strrchr(nearest, '/')) && slash[1];)
    slash[slash == nearest] = '\0';
  return join_path(trial, nearest, ".trial-XXXXXX") && mkdtemp(trial) && !rmdir(trial);
}

void command_close_run(const struct launch *launch) {
  char message[2 * PATH_MAX], directory[PATH_MAX];
  struct text text = TEXT_OVER(message);
  struct run run;
  const char *shown =
      getcwd(directory, sizeof directory) ? path_inside(launch->folder, directory) : launch->folder;
  if (!run_find(&run, launch->folder, launch->id, &text)) {
    static struct options given;
    options_parse(&given, environ, &text);
    /* If it cannot be made, the agent has said so already. */
    if (command_can_make_folder(launch->folder, (char[PATH_MAX]){0}))
      log_message(LOG_WARNING,
                  "nothing was recorded: the command ran no op that tfc can watch%s, or it is "
                  "linked statically%s",
                  given.trap ? " and met no trap" : "", given.trap ? "" : "; --trap may see more");
  } else if (run_read(&run, (struct process_reading){0}, &text) && needs_finishing(&run)) {
    struct summary summary;
    summary_make(&summary, &run);
    finish_run(&summary);
    text_add_verdict(&text, &summary);
    text_add(&text, "; next: ");
    text_add_shell_word(&text, program_invocation_name);
    text_add(&text, " report ");
    text_add_shell_word(&text, shown);
    log_message(LOG_INFO, "%s", message);
    summary_free(&summary);
  }
  run_free(&run);
}
