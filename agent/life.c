#include "agent/life.h"

#include "agent/blame/blame.h"
#include "agent/crash.h"
#include "agent/device_events.h"
#include "agent/helper.h"
#include "agent/job.h"
#include "agent/late/late.h"
#include "agent/locks.h"
#include "agent/marks.h"
#include "agent/names.h"
#include "agent/peers.h"
#include "agent/trace/trace.h"
#include "agent/watch/watch.h"
#include "common/base/log.h"
#include "symbolize/capture.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct settings settings;
atomic_bool life_started;
atomic_bool agent_rests;
uint64_t life_inherited_ops;
_Atomic uint64_t life_requested_end;
atomic_bool life_traces_all;

static struct launch launch;
static char directory[PATH_MAX];
static struct job job;
static pid_t owner; /* a vfork child shares this memory, but not the trace */
static atomic_bool ended, complained;
static void (*_Atomic end_callback)(void);

void agent_on_end(void (*callback)(void)) {
  end_callback = callback;
}

uint32_t life_rank(void) {
  return job.rank;
}

const char *life_directory(void) {
  return directory;
}

const char *life_shown_folder(void) {
  return path_inside(launch.folder, directory);
}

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

static void begin_afresh(bool blame_was_locked) {
  blame_after_fork(blame_was_locked);
  marks_forget();
  device_events_forget();
  life_requested_end = 0;
  life_traces_all = false;
  life_started = false;
  ended = false;
}

static void after_fork_in_child(void) {
  bool blame_was_locked = lock_reset_after_fork(LOCK_BLAME);
  capture_after_fork_in_child();
  lock_reset_after_fork(LOCK_NAMES);
  lock_reset_after_fork(LOCK_TRACE);
  life_inherited_ops = life_last_op_id();
  trace_forget();
  late_after_fork();
  watch_after_fork();
  end_callback = NULL;
  begin_afresh(blame_was_locked);
}

static void take_options(void) {
  const struct options *options = options_get();
  settings = (struct settings){
      .check_mode = options->check_numerics,
      .scans_all = options->check_numerics != CHECK_OFF && options->scan == SCAN_ALL,
      .logs_ops = log_verbosity("dispatch") > 0 || options->log_device_placement,
      .watches = options->hash || *options->watch || *options->filter || *options->debug_socket,
      .steps = options->steps,
  };
  if (!getcwd(directory, sizeof directory))
    directory[0] = '\0';
  launch_identify(&launch, options, program_invocation_short_name);
}

static void load(void) {
  int saved_errno = errno;
  log_note_streams();
  take_options();
  helper_locate();
  pthread_atfork(capture_before_fork, capture_after_fork_in_parent, after_fork_in_child);
  if (agent_is_preloaded()) {
    export_variable("TFC_RUN_ID", launch.id);
    export_variable("TFC_DIR", launch.folder);
    if (options_get()->signal_handler)
      crash_install();
  }
  errno = saved_errno;
}

/* Another library's constructor may run an op before this one is called. */
__attribute__((constructor)) static void load_once(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load);
}

static void read_command(char *command, size_t capacity) {
  static char words[WIRE_MAX_STRING];
  struct text text = text_over(command, capacity);
  ssize_t size = read_text_file("/proc/self/cmdline", words, sizeof words);
  for (const char *word = words; word < words + size; word += strlen(word) + 1) {
    text_add(&text, word > words ? " " : "");
    text_add_shell_word(&text, word);
  }
}

static void print_complaints(void) {
  for (const char *line = options_complaints(); *line;) {
    int length = (int)strcspn(line, "\n");
    log_message(LOG_WARNING, "%.*s", length, line);
    line += length + (line[length] == '\n');
  }
}

void life_start_now(void) {
  static char command[WIRE_MAX_STRING];
  load_once();
  lock_take(LOCK_NAMES);
  if (!life_started) {
    if (!atomic_exchange(&complained, true))
      print_complaints();
    char host[HOST_NAME_MAX + 1];
    host_name(host);
    read_command(command, sizeof command);
    owner = getpid();
    job = job_from_environment();
    struct process_record process = {
        .run_id = launch.id,
        .host = host,
        .command = command,
        .directory = directory,
        .pid = owner,
        .parent_pid = getppid(),
        .start_ticks = process_start_ticks(owner),
        .first_step = settings.steps.first,
        .last_step = settings.steps.last,
        .rank = job.rank,
        .job_key = job.key,
        .world_size = job.size,
        .check_mode = settings.check_mode,
        .scan_mode = options_get()->scan,
    };
    trace_open(&launch, &process);
    names_replay();
    life_started = true;
    if (settings.check_mode == CHECK_STOP || settings.check_mode == CHECK_STRICT)
      peers_watch(&job, launch.folder, !life_inherited_ops && agent_is_preloaded());
  }
  lock_drop(LOCK_NAMES);
}

void life_take_request(uint64_t step) {
  struct live_header *header = trace_live_header();
  uint64_t wanted = header ? header->steps_wanted : 0;
  if (!wanted)
    return;
  life_requested_end = step + wanted;
  header->first_step_granted = step;
  header->steps_wanted = 0;
}

static bool owns_open_trace(void) {
  return life_started && !ended && getpid() == owner;
}

void life_mark_ending(enum ending ending, int signal) {
  if (!owns_open_trace())
    return;
  trace_totals->signal = signal;
  trace_totals->ending = ending;
}

static void print_closing_line(void) {
  char summary[512], buffer[2 * PATH_MAX];
  struct text line = text_over(buffer, sizeof buffer - 1);
  text_add(&line, "tfc: ");
  if (store_folder() && helper_finish(summary, sizeof summary)) {
    if (!summary[0]) /* other processes are still running, and the last will print */
      return;
    text_add_escaped(&line, summary);
  } else {
    text_add_counted(&line, trace_totals->findings, "finding");
    text_add(&line, " in ");
    text_add_counted(&line, trace_totals->ops_seen, "op");
  }
  if (store_folder()) {
    text_add(&line, "; next: ");
    helper_add_command(&line, "report");
  }
  buffer[line.length] = '\n';
  if (log_enabled(LOG_INFO))
    log_write(buffer, line.length + 1);
}

void life_end(enum ending ending) {
  life_mark_ending(ending, 0);
  /* If a signal handler has interrupted the agent, the live file must do. */
  if (!owns_open_trace() || lock_any_held() || atomic_exchange(&ended, true))
    return;
  int saved_errno = errno;
  if (names_overflowed())
    agent_unwatched("the names and lines of some ops", "use fewer distinct scope names");
  late_finish();
  if (end_callback)
    end_callback();
  device_events_flush();
  blame_finish();
  watch_finish();
  trace_close();
  print_closing_line();
  errno = saved_errno;
}

void agent_start_recording(char *const *environment) {
  load_once();
  options_replace(environment);
  take_options();
  lock_take(LOCK_BLAME);
  life_inherited_ops = life_last_op_id();
  trace_retire();
  watch_start_again();
  begin_afresh(false);
  lock_drop(LOCK_BLAME);
  life_start_now();
  marks_list_hosts_again();
  agent_rests = false;
}

void agent_stop_recording(void) {
  agent_rests = true;
  life_end(ENDING_EXIT);
}

__attribute__((destructor)) static void unload(void) {
  life_end(ENDING_EXIT);
}
