/* What the agent does to its process: as it loads, at the first event, and at the end. */
#include "agent/api/process.h"
#include "agent/base/journal.h"
#include "agent/base/lifecycle.h"
#include "agent/base/locks.h"
#include "agent/base/names.h"
#include "agent/base/recording.h"
#include "agent/explain/helper.h"
#include "agent/process/crash.h"
#include "agent/process/inheritance.h"
#include "agent/process/job.h"
#include "agent/process/peers.h"
#include "agent/trace/store.h"
#include "agent/trace/trace.h"
#include "common/base/log.h"
#include "symbolize/capture.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

atomic_bool agent_is_paused;

/* Guarded by LOCK_NAMES. A forked child keeps a rank that its parent was given. */
static struct job job;
static struct rank_record given_rank;

static void after_fork_in_child(void) {
  capture_after_fork_in_child();
  lifecycle_reset(RESET_BY_FORK);
}

static void load(void) {
  log_note_streams();
  recording_take_options();
  helper_locate();
  pthread_atfork(capture_before_fork, capture_after_fork_in_parent, after_fork_in_child);
  if (!agent_is_preloaded())
    return;
  inheritance_pass_on(&recording.launch);
  if (options_get()->signal_handler)
    crash_install();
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

static void join_job(void) {
  job = job_from_environment();
  if (given_rank.world_size) {
    job.rank = given_rank.rank;
    job.size = given_rank.world_size;
  }
  recording.rank = job.rank;
  recording.world_size = job.size;
}

/* A forked child with no rank of its own is a helper, such as a data loader, and waits for none. */
static void watch_peers(bool is_a_rank) {
  if (settings.check_mode == CHECK_STOP || settings.check_mode == CHECK_STRICT)
    peers_watch(&job, recording.launch.folder, is_a_rank && agent_is_preloaded());
}

static void note_exit_status(int status, void *unused) {
  (void)unused;
  recording.exit_status = status;
}

static void start(void) {
  static char command[WIRE_MAX_STRING];
  static bool has_started_before;
  if (!has_started_before) {
    print_complaints();
    on_exit(note_exit_status, NULL);
  }
  has_started_before = true;
  char host[HOST_NAME_MAX + 1];
  host_name(host);
  read_command(command, sizeof command);
  join_job();
  trace_open(&(struct process_record){
      .run_id = recording.launch.id,
      .host = host,
      .command = command,
      .directory = recording.directory,
      .pid = getpid(),
      .parent_pid = getppid(),
      .start_ticks = process_start_ticks(getpid()),
      .first_step = settings.steps.first,
      .last_step = settings.steps.last,
      .rank = job.rank,
      .job_key = job.key,
      .world_size = job.size,
      .check_mode = settings.check_mode,
      .scan_mode = options_get()->scan,
  });
  names_write_all();
  /* Each process prunes as it ends, but a pool's workers are often killed. */
  if (store_folder() && store_roster_length() > 2 * (uint64_t)options_get()->keep_processes + 8)
    helper_prune();
  watch_peers(!recording.inherited_ops);
}

/* A group of one says less than a launcher that has told this process from others. */
void agent_set_rank(uint32_t rank, uint32_t world_size) {
  if (world_size < 2 || rank >= world_size || lock_any_held())
    return;
  lock_take(LOCK_NAMES);
  given_rank = (struct rank_record){rank, world_size};
  if (lifecycle_has_started && (job.rank != rank || job.size != world_size))
    journal_add_vital(RECORD_RANK, wire_rank, &given_rank);
  join_job();
  watch_peers(true);
  lock_drop(LOCK_NAMES);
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
    text_add_counted(&line, process_totals->findings, "finding");
    text_add(&line, " in ");
    text_add_counted(&line, process_totals->ops_seen, "op");
  }
  if (store_folder()) {
    text_add(&line, "; next: ");
    helper_add_command(&line, "report");
  }
  buffer[line.length] = '\n';
  if (log_enabled(LOG_INFO))
    log_write(buffer, line.length + 1);
}

bool agent_is_recording(void) {
  return lifecycle_has_started && !agent_is_paused;
}

void agent_start_recording(char *const *environment) {
  lifecycle_load();
  options_replace(environment);
  recording_take_options();
  lifecycle_reset(RESET_BY_ATTACH);
  lifecycle_start_now();
  agent_is_paused = false;
}

void agent_stop_recording(void) {
  agent_is_paused = true;
  lifecycle_end(ENDING_EXIT);
}

AGENT_PART(PART_PROCESS, .load = load, .start = start, .end = print_closing_line);
