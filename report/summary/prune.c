#include "report/summary/prune.h"

#include "common/base/memo.h"
#include "common/base/system.h"
#include "common/settings/options.h"
#include "report/base/remove_tree.h"
#include "report/read/run.h"
#include "runtime/io/new_file.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define SECOND_NS 1000000000U

struct member {
  struct process process;
  uint64_t bytes, changed_ns;
  enum { STAYS, LOSES_OPS, GOES } fate;
};

struct launch_here {
  char folder[PATH_MAX], prefix[NAME_MAX + 1]; /* LAUNCH@HOST */
  LIST(struct member) members;
  LIST(uint64_t) finding_times;
};

static struct member *measured;

static int add_file(const char *path, const struct stat *status, int kind, struct FTW *position) {
  uint64_t changed_ns = (uint64_t)status->st_mtim.tv_sec * SECOND_NS + status->st_mtim.tv_nsec;
  (void)path, (void)kind, (void)position;
  measured->bytes += (uint64_t)status->st_blocks * 512;
  measured->changed_ns = changed_ns > measured->changed_ns ? changed_ns : measured->changed_ns;
  return 0;
}

/* Returns whether they are over a limit, counting even those that must stay. */
static bool list_members(struct launch_here *launch, const struct run *run) {
  uint64_t bytes = 0;
  LIST_EACH (folder, run->process_folders) {
    const char *name = base_name(*folder), *pid = strrchr(name, '-');
    if (pid != name + strlen(launch->prefix) || !starts_with(name, launch->prefix))
      continue;
    measured = LIST_ADD(launch->members);
    measured->process.folder = *folder;
    nftw(*folder, add_file, 8, FTW_PHYS);
    bytes += measured->bytes;
  }
  return launch->members.count > (size_t)options_get()->keep_processes + 1 ||
         bytes > options_get()->keep_size;
}

static int compare_newest_first(const void *a, const void *b) {
  return COMPARE(((const struct member *)b)->changed_ns, ((const struct member *)a)->changed_ns);
}

static void read_members(struct launch_here *launch) {
  static struct finding finding;
  LIST_SORT(launch->members, compare_newest_first);
  LIST_EACH (member, launch->members) {
    process_read(&member->process, member->process.folder,
                 (struct process_reading){.skips_ops = true});
    LIST_EACH (record, member->process.findings) {
      struct wire fields = *record;
      wire_finding(&fields, &finding);
      *LIST_ADD(launch->finding_times) = member->process.info.start_ns + finding.time_ns;
    }
  }
}

static bool is_helper(const struct launch_here *launch, const struct process *process) {
  LIST_EACH (other, launch->members) {
    if (other->process.info.rank == process->info.rank &&
        process_is_busier(&other->process, process))
      return true;
  }
  return false;
}

static bool has_notice(const struct process *process, const char *what) {
  LIST_EACH (notice, process->unwatched) {
    if (!strcmp(notice->what, what))
      return true;
  }
  return false;
}

static bool has_own_notice(const struct launch_here *launch, const struct member *member) {
  LIST_EACH (notice, member->process.unwatched) {
    const struct member *newer = launch->members.items;
    while (newer < member && (newer->fate == GOES || !has_notice(&newer->process, notice->what)))
      newer++;
    if (newer == member)
      return true;
  }
  return false;
}

/* A worker's birth is joined to the finding that its batch caused, while the worker was alive. */
static bool has_news(const struct launch_here *launch, const struct member *member) {
  const struct process *process = &member->process;
  LIST_EACH (time, launch->finding_times) {
    if (process->causes.count && *time >= process->info.start_ns &&
        *time <= member->changed_ns + SECOND_NS)
      return true;
  }
  return process->findings.count || process->warnings.count || process->failed_checks.count ||
         process->candidates.count || process->shortages.count ||
         process->state == PROCESS_CRASHED || has_own_notice(launch, member);
}

static void decide_fates(struct launch_here *launch) {
  uint64_t count = 0, bytes = 0;
  LIST_EACH (member, launch->members) {
    const struct process *process = &member->process;
    /* One with no pid is still writing its first record. One that is exiting still uses its files.
     */
    bool is_in_use = process->totals.ending != ENDING_EXEC && process_is_alive(&process->info);
    if (!process->info.pid || is_in_use || !is_helper(launch, process))
      continue;
    bytes += member->bytes;
    if (++count > (uint64_t)options_get()->keep_processes || bytes > options_get()->keep_size)
      member->fate = !has_news(launch, member)          ? GOES
                     : bytes > options_get()->keep_size ? LOSES_OPS
                                                        : STAYS;
  }
}

static bool goes(const struct launch_here *launch, const char *name) {
  LIST_EACH (member, launch->members) {
    if (member->fate == GOES && !strcmp(base_name(member->process.folder), name))
      return true;
  }
  return false;
}

/* A folder that is on the roster and is not there makes the report doubt the run. */
static bool rewrite_roster(const struct launch_here *launch) {
  char path[PATH_MAX], line[NAME_MAX + 2];
  struct new_file file;
  uint64_t pruned = 0;
  FILE *old =
      join_path(path, launch->folder, TEXT_OF(text_addf, ROSTER_PREFIX "%s", launch->prefix))
          ? fopen(path, "re")
          : NULL;
  bool is_open = old && new_file_open(&file, path, 0600);
  while (is_open && fgets(line, sizeof line, old)) {
    line[strcspn(line, "\n")] = '\0';
    if (starts_with(line, ROSTER_PRUNED))
      pruned += strtoull(line + strlen(ROSTER_PRUNED), NULL, 10);
    else if (goes(launch, line))
      pruned++;
    else
      fprintf(file.stream, "%s\n", line);
  }
  if (old)
    fclose(old);
  return is_open && fprintf(file.stream, ROSTER_PRUNED "%" PRIu64 "\n", pruned) &&
         new_file_close(&file, false);
}

static void remove_ops(const char *folder) {
  glob_t files;
  if (chdir(folder) || close(open(OPS_PRUNED_FILE, O_WRONLY | O_CREAT | O_NOFOLLOW, 0600)) ||
      glob(OPS_FILE_PREFIX "*", 0, NULL, &files))
    return;
  for (size_t i = 0; i < files.gl_pathc; i++)
    unlink(files.gl_pathv[i]);
  globfree(&files);
}

/* Half a folder would read as damage, so it first gets a name that readers skip. If this process is
 * killed, the next one to prune removes the rest. */
static void remove_folder(const struct launch_here *launch, const char *folder) {
  char hidden[PATH_MAX];
  if (!join_path(hidden, launch->folder, TEXT_OF(text_addf, ".pruning.%s", launch->prefix)))
    return;
  remove_tree(hidden);
  remove_tree(rename(folder, hidden) ? folder : hidden);
}

static void carry_out(const struct launch_here *launch) {
  bool has_work = false;
  LIST_EACH (member, launch->members) {
    has_work |= member->fate != STAYS;
  }
  if (!has_work || !rewrite_roster(launch))
    return;
  LIST_EACH (member, launch->members) {
    if (member->fate == GOES)
      remove_folder(launch, member->process.folder);
    else if (member->fate == LOSES_OPS)
      remove_ops(member->process.folder);
  }
}

/* A name in the kernel serves as this machine's lock: file locks fail on many shared file systems,
 * and a lock file would outlive a kill. Returns -1 if another process is pruning. */
static int take_turn(const char *launch) {
  struct sockaddr_un address = {AF_UNIX, ""};
  snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "tfc-prune-%" PRIx64,
           hash_bytes(launch, strlen(launch)));
  int turn = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (turn >= 0 && !bind(turn, (struct sockaddr *)&address, sizeof address))
    return turn;
  close(turn);
  return -1;
}

void prune_launch(const char *own_folder) {
  static struct launch_here launch;
  char id[NAME_MAX + 1];
  const char *name = base_name(own_folder), *pid = strrchr(name, '-');
  struct run run;
  struct text error = text_scratch();
  copy_string(launch.folder, name - own_folder + 1, own_folder);
  copy_string(launch.prefix, pid ? pid - name + 1 : 1, name);
  launch_of(own_folder, id);
  int turn = take_turn(launch.prefix);
  if (turn < 0)
    return;
  if (run_find(&run, launch.folder, id, &error) && list_members(&launch, &run)) {
    read_members(&launch);
    decide_fates(&launch);
    carry_out(&launch);
    LIST_EACH (member, launch.members) {
      process_free(&member->process);
    }
  }
  free(launch.members.items);
  free(launch.finding_times.items);
  run_free(&run);
  close(turn);
}
