#include "agent/process/peers.h"

#include "agent/api/process.h"
#include "agent/base/lifecycle.h"
#include "agent/base/locks.h"
#include "agent/base/recording.h"
#include "agent/base/threads.h"
#include "common/base/log.h"
#include "common/base/system.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define NOTE_BYTES 1024
#define SECONDS_OF_GRACE 10
/* A rank that gets this far is not held up: the other has caught its exception, or is not needed.
 */
#define STEPS_OF_HEALTH 2

static char note_path[PATH_MAX], known_note[NOTE_BYTES];
static atomic_bool has_announced;
static pid_t listener_pid;

static void announce_stop(const char *message) {
  char note[NOTE_BYTES], draft[PATH_MAX + 32];
  if (!note_path[0] || atomic_exchange(&has_announced, true))
    return;
  /* The time tells this note from that of an earlier launch. */
  snprintf(note, sizeof note, "%" PRIu64 " rank %" PRIu32 " has stopped: %s",
           clock_ns(CLOCK_REALTIME), recording.rank, message + strlen("tfc: "));
  snprintf(draft, sizeof draft, "%s.%" PRIu32 ".%d", note_path, recording.rank, (int)getpid());
  int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (fd < 0)
    return;
  bool is_written = write_all(fd, note, strlen(note));
  if (close(fd) || !is_written || rename(draft, note_path))
    unlink(draft);
}

static bool take_new_note(void) {
  char note[NOTE_BYTES];
  if (read_text_file(note_path, note, sizeof note) <= 0 || !strcmp(note, known_note))
    return false;
  COPY_STRING(known_note, note);
  return true;
}

static bool is_held_up(void) {
  uint64_t first_step = process_totals->steps, ops = process_totals->ops_seen;
  for (int idle = 0; idle < SECONDS_OF_GRACE; sleep(1)) {
    if (process_totals->steps >= first_step + STEPS_OF_HEALTH)
      return false;
    idle = ops == process_totals->ops_seen ? idle + 1 : 0;
    ops = process_totals->ops_seen;
  }
  return true;
}

static void *listen_for_notes(void *unused) {
  guest_enter();
  for (; !main_thread_has_left(); sleep(1)) {
    if (!take_new_note() || has_announced)
      continue;
    log_message(LOG_ERROR, "rank %" PRIu32 ":%s", recording.rank, strchrnul(known_note, ' '));
    if (!is_held_up())
      continue;
    log_message(LOG_ERROR, "rank %" PRIu32 " has run no op for %d seconds since", recording.rank,
                SECONDS_OF_GRACE);
    guest_leave();
    agent_stop_process();
  }
  guest_leave();
  return unused;
}

void peers_watch(const struct job *job, const char *folder, bool listens) {
  if (job->size < 2)
    return;
  struct text path = TEXT_OVER(note_path);
  text_addf(&path, "%s/.stopped-%" PRIx64, folder, job->key);
  if (!listens || listener_pid == getpid())
    return;
  listener_pid = getpid();
  take_new_note();
  thread_start_aside(listen_for_notes);
}

AGENT_PART(PART_PROCESS, .stop = announce_stop);
