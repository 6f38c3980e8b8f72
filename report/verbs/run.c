#include "common/base/kinds.h"
#include "report/cli/cli.h"
#include "report/cli/command.h"
#include "report/cli/run_flags.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t child;

/* Forwards only what a process sent: the terminal's Ctrl-C reaches the child already. */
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
  struct cli_verb verb = {
      "run",
      "[FLAGS] -- COMMAND [ARGUMENTS]",
      "Runs the command with the agent preloaded, and returns its exit status.\n"
      "Each flag sets the variable beside it, which also works with plain LD_PRELOAD.",
      (struct cli_option[]){{0}},
      .takes_command = true,
      .takes_run_flags = true,
      .print_flags = run_flags_print};
  int status;
  if (!cli_parse(&verb, argc, argv, &status))
    return status;
  if (!verb.command || !verb.command[0])
    return cli_error("run needs a command, as in `tfc run -- ./train`");
  struct launch launch;
  if ((status = command_prepare(&launch, verb.command[0])) != EXIT_DONE)
    return status;
  bool started;
  status = run_command(verb.command, &started);
  if (started)
    command_close_run(&launch);
  return status;
}
