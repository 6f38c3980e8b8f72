#include "agent/explain/helper.h"

#include "agent/api/events.h"
#include "agent/base/recording.h"
#include "agent/trace/store.h"
#include "common/base/system.h"
#include "common/settings/options.h"
#include "symbolize/child.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TIME_LIMIT_SECONDS 20

static char helper_path[PATH_MAX];
static bool helper_is_on_path;
/* The helper gets no other variable of the host: not LD_PRELOAD, and not DEBUGINFOD_URLS. */
static char library_path[2 * PATH_MAX];

static char loaded_ns[24]; /* a source file changed since then may not match the program */

static bool same_file(const char *a, const char *b) {
  struct stat first, second;
  return !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

void helper_locate(void) {
  static const char *const places[] = {"tfc", "../bin/tfc"};
  char folder[PATH_MAX], candidate[PATH_MAX];
  Dl_info self;
  snprintf(loaded_ns, sizeof loaded_ns, "%" PRIu64, clock_ns(CLOCK_REALTIME));
  if (!dladdr((void *)helper_locate, &self) || !realpath(self.dli_fname, folder))
    return;
  folder[base_name(folder) - folder] = '\0';
  for (size_t i = 0; i < ARRAY_LENGTH(places) && !helper_path[0]; i++)
    if (!join_path(candidate, folder, places[i]) || !is_program(candidate) ||
        !realpath(candidate, helper_path))
      helper_path[0] = '\0';
  helper_is_on_path =
      !helper_path[0] || (find_program(candidate, "tfc") && same_file(candidate, helper_path));
  const char *inherited = getenv("LD_LIBRARY_PATH");
  struct text text = TEXT_OVER(library_path);
  text_addf(&text, "LD_LIBRARY_PATH=%s", inherited ? inherited : "");
}

static ssize_t run(const char *verb, const char *argument, struct child_job job) {
  job.argv = (char *[]){helper_path, (char *)verb, (char *)argument, loaded_ns, NULL};
  char processes[48], size[48];
  snprintf(processes, sizeof processes, "TFC_KEEP_PROCESSES=%d", options_get()->keep_processes);
  snprintf(size, sizeof size, "TFC_KEEP_SIZE=%" PRIu64, options_get()->keep_size);
  job.environment = (char *[]){library_path, processes, size, NULL};
  job.seconds = TIME_LIMIT_SECONDS;
  return helper_path[0] ? child_run(&job) : -1;
}

bool helper_resolve_in(struct finding *finding, struct helper_buffers *buffers) {
  struct wire request = wire_writer(buffers->request, sizeof buffers->request);
  wire_finding(&request, finding);
  if (request.failed)
    return false;
  size_t request_size = request.at - buffers->request;
  ssize_t size = run(HELPER_RESOLVE_VERB, recording.directory,
                     (struct child_job){.input = buffers->request,
                                        .input_size = request_size,
                                        .output = buffers->answer,
                                        .output_capacity = sizeof buffers->answer});
  if (size <= 0)
    return false;
  struct wire answer = wire_reader(buffers->answer, size);
  wire_finding(&answer, finding);
  if (!answer.failed)
    return true;
  request = wire_reader(buffers->request, request_size);
  wire_finding(&request, finding);
  return false;
}

void helper_resolve(struct finding *finding) {
  static struct helper_buffers buffers;
  if (!helper_resolve_in(finding, &buffers))
    agent_unwatched("source lines during the run",
                    helper_path[0] ? "the tfc command failed to run; try `tfc report` afterwards"
                                   : "keep the tfc command beside libtfcagent.so, or in ../bin");
}

bool helper_finish(char *summary, size_t capacity) {
  ssize_t size = run(HELPER_FINISH_VERB, store_folder(),
                     (struct child_job){.output = summary, .output_capacity = capacity - 1});
  summary[size > 0 ? size : 0] = '\0';
  return size >= 0;
}

void helper_prune(void) {
  run(HELPER_PRUNE_VERB, store_folder(), (struct child_job){0});
}

void helper_add_command(struct text *text, const char *verb) {
  const char *command = helper_is_on_path ? "tfc" : path_inside(helper_path, recording.directory);
  text_add(text, helper_is_on_path || strchr(command, '/') ? "" : "./");
  text_add_shell_word(text, command);
  text_addf(text, " %s %s", verb, recording_shown_folder()[0] == '-' ? "./" : "");
  text_add_shell_word(text, recording_shown_folder());
}
