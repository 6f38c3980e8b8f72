#include "common/base/log.h"
#include "common/base/system.h"
#include "common/protocols/attach_link.h"
#include "report/attach/target.h"
#include "report/cli/cli.h"
#include "report/cli/command.h"
#include "report/read/run.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEFAULT_SECONDS 10
#define PYTHON_WAIT_MS 3000
#define MAX_SETTINGS_BYTES (24 << 10)

struct settings {
  char bytes[MAX_SETTINGS_BYTES];
  size_t size;
};

/* The run folder is named here, so that a relative TFC_DIR means what the user sees. */
static bool gather_settings(struct settings *settings, pid_t pid) {
  static struct options options;
  char path[64], program[64] = "", complaints[2048];
  struct text text = TEXT_OVER(complaints);
  struct launch launch;
  options_parse(&options, environ, &text);
  if (options.trap || options.signal_handler || options.cupti || options.unfuse)
    return !cli_error("TFC_TRAP, TFC_SIGNAL_HANDLER, TFC_CUPTI and TFC_UNFUSE must be set from a "
                      "job's start; leave them out, or use `tfc run`");
  for (char *line = strtok(complaints, "\n"); line; line = strtok(NULL, "\n"))
    log_message(LOG_WARNING, "%s", line);
  snprintf(path, sizeof path, "/proc/%d/comm", (int)pid);
  read_text_file(path, program, sizeof program);
  program[strcspn(program, "\n")] = '\0';
  launch_identify(&launch, &options, program);
  setenv("TFC_RUN_ID", launch.id, 1);
  setenv("TFC_DIR", launch.folder, 1);
  for (const struct option *option = option_table; option < option_table + option_count; option++) {
    const char *value = getenv(option->variable);
    size_t room = sizeof settings->bytes - 1 - settings->size;
    size_t size = value ? 1 + snprintf(settings->bytes + settings->size, room, "%s=%s",
                                       option->variable, value)
                        : 0;
    if (size > room)
      return !cli_error("the TFC_* settings take more than 24 KB; shorten them");
    settings->size += size;
  }
  settings->size++;
  return true;
}

static uint64_t loader_function(const struct target *target, const char *name) {
  uint64_t address = target_symbol(target->libc, name);
  return address ? address : target_symbol(target_module(target, "libdl"), name);
}

static bool load_agent(struct remote_thread *thread) {
  struct target *target = thread->target;
  char agent[PATH_MAX], reason[512] = "";
  uint64_t open = loader_function(target, "dlopen"), handle, message;
  if (!command_find_agent(agent))
    return false;
  if (!open)
    return !cli_error("process %d has no dlopen; start it with `tfc run`", (int)target->pid);
  uint64_t path = remote_push(thread, agent, strlen(agent) + 1);
  if (!remote_call(thread, path ? open : 0, path, RTLD_NOW | RTLD_LOCAL, &handle))
    return false;
  target_list_modules(target);
  if (handle)
    return true;
  if (remote_call(thread, loader_function(target, "dlerror"), 0, 0, &message))
    for (size_t i = 0;
         i + 1 < sizeof reason && target_read(target, message + i, &reason[i], 1) && reason[i];)
      i++;
  return !cli_error("process %d cannot load the agent: %s", (int)target->pid, reason);
}

/* `settings` is NULL to stop. Returns the address of the answer, or 0. */
static uint64_t ask_agent(struct target *target, const struct settings *settings, int seconds) {
  static struct remote_thread thread;
  sigset_t all, previous;
  uint64_t answer = 0;
  /* The thread would restore itself if tfc died now, but not its errno or the rest of its wait. */
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &previous);
  if (remote_stop_thread(&thread, target, seconds)) {
    if (target->agent || load_agent(&thread)) {
      uint64_t function = target_symbol(target->agent, ATTACH_ENTRY_NAME);
      uint64_t argument = settings ? remote_push(&thread, settings->bytes, settings->size) : 0;
      if (!function)
        cli_error("process %d holds an agent from another release", (int)target->pid);
      else
        remote_call(&thread, settings && !argument ? 0 : function, argument, 0, &answer);
    }
    remote_resume_thread(&thread);
  }
  sigprocmask(SIG_SETMASK, &previous, NULL);
  return answer;
}

static int confirm(const struct target *target, uint64_t address, struct attach_answer *answer) {
  char message[2 * PATH_MAX];
  struct text error = TEXT_OVER(message);
  struct run run;
  bool has_folder = run_find(&run, answer->folder, answer->run_id, &error);
  run_free(&run);
  for (int waited = 0; !answer->is_ready && waited < PYTHON_WAIT_MS; waited++, usleep(1000))
    if (!target_read(target, address, answer, sizeof *answer))
      return cli_error("process %d has ended", (int)target->pid);
  log_message(LOG_INFO, "recording process %d in %s; end it with `tfc attach --stop %d`",
              (int)target->pid, answer->folder, (int)target->pid);
  if (!has_folder)
    log_message(LOG_WARNING, "it cannot write there, so findings go only to its stderr; stop, and "
                             "set TFC_DIR to a folder that its user can write");
  if (!answer->is_ready)
    log_message(LOG_WARNING,
                "its main thread is not running Python just now; watching starts when it does");
  else if (!answer->has_python && !answer->calls_redirected)
    log_message(LOG_WARNING, "it uses no library that tfc can watch; try `tfc run --trap`");
  return EXIT_DONE;
}

static int attach(struct target *target, bool stops, int seconds) {
  static struct settings settings;
  static struct attach_answer answer = {.outcome = ATTACH_WAS_NOT_RECORDING};
  int pid = (int)target->pid;
  if (!stops && !gather_settings(&settings, target->pid))
    return EXIT_BAD_INPUT;
  uint64_t address = 0;
  if ((!stops || target->agent) &&
      (!(address = ask_agent(target, stops ? NULL : &settings, seconds)) ||
       !target_read(target, address, &answer, sizeof answer)))
    return EXIT_BAD_INPUT;
  answer.folder[sizeof answer.folder - 1] = answer.run_id[sizeof answer.run_id - 1] = '\0';
  switch (answer.outcome) {
  case ATTACH_DONE:
    if (!stops)
      return confirm(target, address, &answer);
    log_message(LOG_INFO, "stopped recording process %d; next: tfc report %s", pid,
                TEXT_OF(text_add_shell_word, answer.folder));
    return EXIT_DONE;
  case ATTACH_WAS_PRELOADED:
    return cli_error("process %d was started with the agent, which records until it ends", pid);
  case ATTACH_WAS_RECORDING:
    return cli_error("process %d is being recorded in %s; end that with `tfc attach --stop %d`",
                     pid, answer.folder, pid);
  case ATTACH_WAS_NOT_RECORDING:
    return cli_error("process %d is not being recorded", pid);
  default:
    return cli_error("process %d is busy or shutting down; try again", pid);
  }
}

int verb_attach(int argc, char **argv) {
  const char *stop = NULL, *timeout = NULL;
  const struct cli_option options[] = {
      {"stop", NULL, "end the recording, and let the process run on", &stop, 0},
      {"timeout", "SECONDS", "how long to look for a safe point; 10 by default", &timeout, 0},
      {0}};
  struct cli_verb verb = {"attach",
                          "[FLAGS] PID",
                          "Loads the agent into a running process, with this command's TFC_* "
                          "settings. The flags of `tfc run` work too.",
                          options,
                          .most_operands = 1,
                          .takes_run_flags = true};
  uint64_t pid = 0, seconds = DEFAULT_SECONDS;
  int status;
  if (!cli_parse(&verb, argc, argv, &status))
    return status;
  char *end = "";
  if (verb.operands[0])
    pid = strtoull(verb.operands[0], &end, 10);
  if (!pid || pid > INT_MAX || *end)
    return cli_error("attach needs the number of a process, as in `tfc attach 4242`");
  if (!cli_count("timeout", timeout, 3600, &seconds))
    return EXIT_BAD_INPUT;
  struct target target;
  status = target_open(&target, (pid_t)pid) ? attach(&target, stop, (int)seconds) : EXIT_BAD_INPUT;
  target_close(&target);
  return status;
}
