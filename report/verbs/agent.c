/* The work that the agent hands to this command, so that libdw stays out of the host. The verbs
 * take a path and the time at which the host started. */
#include "common/base/system.h"
#include "report/cli/cli.h"
#include "report/summary/finish.h"
#include "report/summary/prune.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Reads a finding on stdin, and writes it back with its lines. The path is the host's directory. */
int verb_agent_resolve(int argc, char **argv) {
  static uint8_t request[FINDING_MAX_BYTES], answer[FINDING_MAX_BYTES];
  static struct finding finding;
  ssize_t size = argc == 3 ? read_all(STDIN_FILENO, request, sizeof request) : -1;
  struct wire in = wire_reader(request, size > 0 ? size : 0),
              out = wire_writer(answer, sizeof answer);
  wire_finding(&in, &finding);
  if (in.failed)
    return cli_error("%s is for the agent's use", argv[0]);
  struct symbols symbols = {.resolver = resolver_new(argv[1], strtoull(argv[2], NULL, 10))};
  symbols_resolve_finding(&symbols, &finding);
  wire_finding(&out, &finding);
  symbols_free(&symbols);
  return !out.failed && write_all(STDOUT_FILENO, answer, out.at - answer) ? EXIT_DONE
                                                                          : EXIT_BAD_INPUT;
}

static bool others_are_running(const struct run *run) {
  for (size_t i = 0; i < run->process_folders.count; i++)
    if (process_is_running(run->process_folders.items[i], NULL))
      return true;
  return false;
}

static void finish_and_print(struct run *run) {
  char verdict[512];
  struct text text = TEXT_OVER(verdict);
  struct summary summary;
  summary_make(&summary, run);
  finish_run(&summary);
  text_add_verdict(&text, &summary);
  fputs(verdict, stdout);
  summary_free(&summary);
}

/* The path is the folder of a process that has just closed its trace. */
int verb_agent_finish(int argc, char **argv) {
  char folder[PATH_MAX], launch[NAME_MAX + 1], message[1024];
  struct text error = TEXT_OVER(message);
  if (argc != 3)
    return cli_error("%s is for the agent's use", argv[0]);
  prune_launch(argv[1]);
  COPY_STRING(folder, argv[1]);
  launch_of(folder, launch);
  folder[base_name(folder) - folder] = '\0';

  struct run run;
  bool readable = run_find(&run, folder, launch, &error);
  if (readable && others_are_running(&run)) {
    struct process process;
    process_read(&process, argv[1], (struct process_reading){0});
    finish_process(&process);
    process_free(&process);
  } else if (readable && (readable = run_read(&run, (struct process_reading){0}, &error))) {
    finish_and_print(&run);
  }
  run_free(&run);
  return readable ? EXIT_DONE : cli_error("%s", message);
}

/* The path is the folder of a process that has just opened its trace. */
int verb_agent_prune(int argc, char **argv) {
  if (argc != 3)
    return cli_error("%s is for the agent's use", argv[0]);
  prune_launch(argv[1]);
  return EXIT_DONE;
}
