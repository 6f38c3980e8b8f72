#include "common/launch.h"
#include "common/log.h"
#include "common/system.h"
#include "report/cli.h"
#include "report/finish.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define AGENT_FILE "libtfcagent.so"

static void print_usage(void) {
  puts("usage: tfc run [FLAGS] -- COMMAND [ARGUMENTS]\n\n"
       "Runs the command with the agent preloaded, and returns its exit status.\n"
       "Each flag sets the variable beside it, which also works with plain LD_PRELOAD.\n");
  for (const struct option *option = option_table; option < option_table + option_count; option++) {
    char flag[64];
    snprintf(flag, sizeof flag, option_is_switch(option) ? "--%s[=%s]" : "--%s %s", option->flag,
             option->value_name);
    printf("  %-30s %s%s%s\n      %s\n", flag, option->variable, *option->fallback ? "=" : "",
           option->fallback, option->help);
  }
}

static int unknown_flag(const char *word) {
  const char **flags = allocate(option_count * sizeof *flags);
  for (size_t i = 0; i < option_count; i++)
    flags[i] = option_table[i].flag;
  int status = cli_unknown("flag", word, flags, option_count, "tfc run --help");
  free((void *)flags);
  return status;
}

/* Sets the flag's variable, for this command and the one that it runs. */
static int apply_flag(char **argv, int *index) {
  static struct options trial;
  for (const struct option *option = option_table; option < option_table + option_count; option++) {
    const char *word = argv[*index], *value = "1";
    bool is_bare =
        option_is_switch(option) && starts_with(word, "--") && !strcmp(word + 2, option->flag);
    if (!is_bare && !cli_flag(argv, index, option->flag, &value))
      continue;
    if (!value)
      return cli_error("--%s needs a value: %s", option->flag, option->expected);
    if (!option_set(option, value, &trial))
      return cli_error("--%s cannot be '%s': expected %s", option->flag, value, option->expected);
    setenv(option->variable, value, 1);
    return EXIT_DONE;
  }
  return unknown_flag(argv[*index]);
}

static bool find_agent(char agent[PATH_MAX]) {
  static const char *const places[] = {AGENT_FILE, "../lib/" AGENT_FILE};
  char folder[PATH_MAX], candidate[PATH_MAX];
  if (!realpath("/proc/self/exe", folder))
    return false;
  folder[base_name(folder) - folder] = '\0';
  for (size_t i = 0; i < ARRAY_LENGTH(places); i++)
    if (join_path(candidate, folder, places[i]) && realpath(candidate, agent))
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

static int preload_agent(void) {
  char agent[PATH_MAX];
  if (!find_agent(agent))
    return cli_error("cannot find " AGENT_FILE "; keep it beside tfc, or in ../lib");
  if (strpbrk(agent, ":;"))
    return cli_error("cannot preload %s, as its path has a ':' or ';'; move it", agent);
  bool has_space = strchr(agent, ' ');
  append_to_variable("LD_PRELOAD", has_space ? AGENT_FILE : agent);
  /* A space separates the entries of LD_PRELOAD, but not those of the search path. */
  if (has_space) {
    agent[base_name(agent) - agent] = '\0';
    append_to_variable("LD_LIBRARY_PATH", agent);
  }
  return EXIT_DONE;
}

static pid_t child;

/* The terminal signals the child by itself. */
static void forward_signal(int number, siginfo_t *info, void *context) {
  (void)context;
  if (info->si_code <= 0)
    kill(child, number);
}

/* Returns the status as a shell would. */
static int run_command(char **command, bool *started) {
  static const int forwarded[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2};
  sigset_t blocked, previous;
  posix_spawnattr_t attributes;
  sigemptyset(&blocked);
  for (size_t i = 0; i < ARRAY_LENGTH(forwarded); i++)
    sigaddset(&blocked, forwarded[i]);
  sigprocmask(SIG_BLOCK, &blocked, &previous);
  signal(SIGCHLD, SIG_DFL);
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &previous);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  int error = posix_spawnp(&child, command[0], NULL, &attributes, command, environ), status = 0;
  posix_spawnattr_destroy(&attributes);
  *started = !error;
  if (error) {
    cli_error("cannot run %s: %s", command[0], strerror(error));
    return error == ENOENT ? 127 : 126;
  }
  struct sigaction action = {.sa_sigaction = forward_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
  for (size_t i = 0; i < ARRAY_LENGTH(forwarded); i++)
    sigaction(forwarded[i], &action, NULL);
  sigprocmask(SIG_SETMASK, &previous, NULL);
  waitpid(child, &status, 0);
  for (size_t i = 0; i < ARRAY_LENGTH(forwarded); i++)
    signal(forwarded[i], SIG_DFL);
  signal(SIGXFSZ, SIG_IGN);
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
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

/* If it cannot be, the agent has said so already. */
static bool folder_can_be_made(const char *folder) {
  char parent[PATH_MAX], trial[PATH_MAX];
  COPY_STRING(parent, folder);
  while (access(parent, F_OK) && errno == ENOENT && strrchr(parent, '/') > parent)
    *strrchr(parent, '/') = '\0';
  return join_path(trial, parent, ".trial-XXXXXX") && mkdtemp(trial) && !rmdir(trial);
}

static void close_run(const struct launch *launch) {
  char message[2 * PATH_MAX], directory[PATH_MAX];
  struct text text = TEXT_OVER(message);
  struct run run;
  const char *shown =
      getcwd(directory, sizeof directory) ? path_inside(launch->folder, directory) : launch->folder;
  if (!run_find(&run, launch->folder, launch->id, &text)) {
    if (folder_can_be_made(launch->folder))
      log_message(LOG_WARNING, "nothing was recorded: the command ran no op that tfc can watch, "
                               "or it is linked statically");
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

int verb_run(int argc, char **argv) {
  int first = 1, status = EXIT_DONE;
  for (; first < argc && argv[first][0] == '-' && status == EXIT_DONE; first++) {
    if (!strcmp(argv[first], "--")) {
      first++;
      break;
    }
    if (cli_is_help(argv[first])) {
      print_usage();
      return EXIT_DONE;
    }
    status = apply_flag(argv, &first);
  }
  if (status == EXIT_DONE && first == argc)
    status = cli_error("run needs a command, as in `tfc run -- ./train`");
  if (status != EXIT_DONE || (status = preload_agent()) != EXIT_DONE)
    return status;

  struct launch launch;
  launch_identify(&launch, options_get(), argv[first]);
  setenv("TFC_RUN_ID", launch.id, 1);
  setenv("TFC_DIR", launch.folder, 1);
  bool started;
  status = run_command(argv + first, &started);
  if (started)
    close_run(&launch);
  return status;
}
