#include "common/base/kinds.h"
#include "report/base/memory.h"
#include "report/cli/cli.h"
#include "report/cli/command.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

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
  if (error)
    return command_refuse(command[0], error);
  struct sigaction action = {.sa_sigaction = forward_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
  for (size_t i = 0; i < ARRAY_LENGTH(forwarded); i++)
    sigaction(forwarded[i], &action, NULL);
  sigprocmask(SIG_SETMASK, &previous, NULL);
  waitpid(child, &status, 0);
  for (size_t i = 0; i < ARRAY_LENGTH(forwarded); i++)
    signal(forwarded[i], SIG_DFL);
  signal(SIGXFSZ, SIG_IGN);
  return command_status(status);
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
    status = command_take_flag(argv, &first);
    status = status == CLI_NOT_MINE ? unknown_flag(argv[first]) : status;
  }
  if (status == EXIT_DONE && first == argc)
    status = cli_error("run needs a command, as in `tfc run -- ./train`");
  struct launch launch;
  if (status != EXIT_DONE || (status = command_prepare(&launch, argv[first])) != EXIT_DONE)
    return status;
  bool started;
  status = run_command(argv + first, &started);
  if (started)
    command_close_run(&launch);
  return status;
}
