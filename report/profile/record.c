/* The request goes through the live file, which the agent has mapped, so looking for one costs it
 * no system call. */
#include "report/profile/record.h"

#include "common/base/system.h"
#include "report/base/progress.h"
#include "report/cli/cli.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#define POLL_MS 20

static int ask(const struct process *process, uint64_t count) {
  char path[PATH_MAX];
  int fd = join_path(path, process->folder, LIVE_FILE)
               ? open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)
               : -1;
  if (fd >= 0 && pwrite(fd, &count, sizeof count, offsetof(struct live_header, steps_wanted)) !=
                     sizeof count) {
    close(fd);
    return -1;
  }
  return fd;
}

static bool wait_for_steps(int fd, const struct process *process, uint64_t count,
                           struct range *steps) {
  struct live_header header = {0};
  *steps = RANGE_EMPTY;
  for (bool is_alive = true; is_alive; poll(NULL, 0, POLL_MS)) {
    is_alive = process_start_ticks((pid_t)process->info.pid) == process->info.start_ticks;
    if (pread(fd, &header, sizeof header, 0) != sizeof header || header.version < 2)
      break;
    if (header.steps_wanted)
      continue;
    *steps = (struct range){header.first_step_granted, header.first_step_granted + count - 1};
    progress_show("recording", header.totals.steps - steps->first, count);
    if (header.totals.steps > steps->last + 1)
      break;
  }
  progress_end();
  return steps->first <= steps->last;
}

bool record_steps(const struct run *run, const struct process *watched, uint64_t count,
                  struct range *steps) {
  if (watched->state != PROCESS_RUNNING)
    return !cli_error("--record needs a job that is running on this machine, and %s is not one",
                      run->folder);
  int fd = ask(watched, count);
  if (fd < 0)
    return !cli_error("cannot write to %s: %s; ask as the user who runs the job", watched->folder,
                      strerror(errno));
  LIST_EACH (process, run->processes) {
    int other = process != watched && process->state == PROCESS_RUNNING ? ask(process, count) : -1;
    if (other >= 0)
      close(other);
  }
  bool is_recorded = wait_for_steps(fd, watched, count, steps);
  close(fd);
  return is_recorded ||
         !cli_error(
             "the job recorded no step: it has ended, or its agent is from an older release");
}
