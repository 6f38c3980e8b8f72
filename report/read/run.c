#include "report/read/run.h"

#include "common/base/system.h"
#include "common/settings/launch.h"
#include "report/cli/cli.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static void free_paths(path_list *paths) {
  for (size_t i = 0; i < paths->count; i++)
    free(paths->items[i]);
  free(paths->items);
}

/* When a folder was last changed, or 0 if it is not one. */
static uint64_t folder_time(const char *path) {
  struct stat status;
  if (stat(path, &status) || !S_ISDIR(status.st_mode))
    return 0;
  return (uint64_t)status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec + 1;
}

static bool list_subfolders(const char *folder, bool of_processes, path_list *paths) {
  struct dirent **entries;
  char path[PATH_MAX];
  int count = scandir(folder, &entries, NULL, versionsort);
  for (int i = 0; i < count; i++) {
    const char *name = entries[i]->d_name;
    if (name[0] != '.' && (!of_processes || strstr(name, LAUNCH_SEPARATOR)) &&
        join_path(path, folder, name) && folder_time(path))
      *LIST_ADD(*paths) = duplicate_string(path);
    free(entries[i]);
  }
  if (count >= 0)
    free(entries);
  return count >= 0;
}

/* For a folder of runs: lists the processes of the newest that has any. */
static void descend_to_newest(struct run *run, path_list *processes) {
  path_list runs = {0};
  uint64_t newest = 0;
  list_subfolders(run->folder, false, &runs);
  for (size_t i = 0; i < runs.count; i++) {
    path_list found = {0};
    uint64_t time = folder_time(runs.items[i]);
    if (list_subfolders(runs.items[i], true, &found) && found.count && time > newest) {
      path_list older = *processes;
      *processes = found;
      found = older;
      newest = time;
      COPY_STRING(run->folder, runs.items[i]);
    }
    for (size_t j = 0; j < found.count; j++)
      *LIST_ADD(run->strangers) = found.items[j];
    free(found.items);
  }
  free_paths(&runs);
}

void launch_of(const char *process_folder, char launch[NAME_MAX + 1]) {
  copy_string(launch, NAME_MAX + 1, base_name(process_folder));
  launch[strcspn(launch, LAUNCH_SEPARATOR)] = '\0';
}

static void choose_newest_launch(struct run *run, const path_list *processes) {
  char first[NAME_MAX + 1];
  launch_of(processes->items[0], first);
  launch_of(processes->items[processes->count - 1], run->launch);
  if (!strcmp(first, run->launch)) /* the list is sorted, so there is just one */
    return;
  uint64_t newest = 0;
  for (size_t i = 0; i < processes->count; i++) {
    uint64_t start_ns;
    process_is_running(processes->items[i], &start_ns);
    start_ns = start_ns ? start_ns : folder_time(processes->items[i]);
    if (start_ns >= newest) {
      newest = start_ns;
      launch_of(processes->items[i], run->launch);
    }
  }
}

static void sort_out_processes(struct run *run, const path_list *processes) {
  char launch[NAME_MAX + 1];
  for (size_t i = 0; i < processes->count; i++) {
    launch_of(processes->items[i], launch);
    size_t others = run->other_launches.count;
    bool is_own = !strcmp(launch, run->launch);
    *LIST_ADD(*(is_own ? &run->process_folders : &run->strangers)) =
        duplicate_string(processes->items[i]);
    if (!is_own && (!others || strcmp(run->other_launches.items[others - 1], launch) != 0))
      *LIST_ADD(run->other_launches) = duplicate_string(launch);
  }
}

static const char *default_folder(void) {
  const char *named = options_get()->dir;
  /* With LD_PRELOAD exported, the agent has named a new default folder for this very command. */
  bool is_unused = strstr(named, "/" DEFAULT_RUNS_FOLDER "/") && !folder_time(named);
  return named[0] && !is_unused ? named : DEFAULT_RUNS_FOLDER;
}

bool run_find(struct run *run, const char *folder, const char *launch, struct text *error) {
  *run = (struct run){0};
  COPY_STRING(run->folder, folder ? folder : default_folder());
  for (size_t end = strlen(run->folder); end > 1 && run->folder[end - 1] == '/';)
    run->folder[--end] = '\0';
  path_list processes = {0};
  if (!list_subfolders(run->folder, true, &processes)) {
    text_addf(error, "cannot read the run folder %s: %s; %s", run->folder, strerror(errno),
              errno == ENOENT ? "name one, or make one with `tfc run -- COMMAND`"
                              : "name the folder that the run printed");
    return false;
  }
  if (!processes.count)
    descend_to_newest(run, &processes);
  if (!processes.count) {
    text_addf(error,
              "%s holds no trace; name the folder that the run printed. A program that runs "
              "no op leaves none",
              run->folder);
    return false;
  }
  struct text name = TEXT_OVER(run->launch);
  if (launch)
    text_add_file_name(&name, launch);
  else
    choose_newest_launch(run, &processes);
  sort_out_processes(run, &processes);
  free_paths(&processes);
  run_check_rosters(run);
  if (run->process_folders.count)
    return true;
  text_addf(error, "%s holds no launch called %s; it has", run->folder, run->launch);
  for (size_t i = 0; i < run->other_launches.count; i++)
    text_addf(error, "%s %s", i ? "," : "", run->other_launches.items[i]);
  return false;
}

static int compare_processes(const void *left, const void *right) {
  const struct process_record *a = &((const struct process *)left)->info;
  const struct process_record *b = &((const struct process *)right)->info;
  return a->rank != b->rank ? COMPARE(a->rank, b->rank) : COMPARE(a->start_ns, b->start_ns);
}

/* A spawned worker has none of the rank that its parent took from a process group. */
static void give_workers_their_ranks(struct run *run) {
  LIST_EACH (worker, run->processes) {
    for (size_t i = 0; !worker->info.world_size && i < run->processes.count; i++) {
      const struct process *parent = &run->processes.items[i];
      if (parent->info.world_size && process_is_child_of(worker, parent)) {
        worker->info.rank = parent->info.rank;
        worker->info.world_size = parent->info.world_size;
      }
    }
  }
}

bool run_read(struct run *run, struct process_reading reading, struct text *error) {
  for (size_t i = run->processes.count; i < run->process_folders.count; i++) {
    struct process *process = LIST_ADD(run->processes);
    process_read(process, run->process_folders.items[i], reading);
    if (process->newer_version) {
      text_addf(error,
                "%s is in trace format %" PRIu32 ", and this tfc reads up to %d; upgrade tfc",
                run->folder, process->newer_version, TRACE_VERSION);
      return false;
    }
  }
  give_workers_their_ranks(run);
  LIST_SORT(run->processes, compare_processes);
  return true;
}

bool run_open(struct run *run, const char *folder, const char *launch,
              struct process_reading reading) {
  char message[2 * PATH_MAX];
  struct text error = TEXT_OVER(message);
  if (run_find(run, folder, launch, &error) && run_read(run, reading, &error) &&
      run_gather_ranks(run, reading, &error))
    return true;
  run_free(run);
  cli_error("%s", message);
  return false;
}

void run_free(struct run *run) {
  LIST_EACH (process, run->processes) {
    process_free(process);
  }
  free(run->processes.items);
  free_paths(&run->process_folders);
  free_paths(&run->other_launches);
  free_paths(&run->strangers);
  free_paths(&run->missing_processes);
  free(run->missing_ranks.items);
}
