/* Each process adds its folder's name to a list for its launch and machine. */
#include "common/base/system.h"
#include "report/read/run.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_LINES 1000000
#define MAX_MISSING 1000

static void check_roster(struct run *run, const char *roster) {
  char name[NAME_MAX + 2], path[PATH_MAX];
  int fd = open_regular_file(roster);
  FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
  for (size_t line = 0; file && line < MAX_LINES && run->missing_processes.count < MAX_MISSING &&
                        fgets(name, sizeof name, file);
       line++) {
    if (starts_with(name, ROSTER_PRUNED))
      run->pruned_processes += strtoull(name + strlen(ROSTER_PRUNED), NULL, 10);
    name[strcspn(name, "\r\n/")] = '\0';
    if (name[0] && join_path(path, run->folder, name) && access(path, F_OK))
      *LIST_ADD(run->missing_processes) = duplicate_string(name);
  }
  if (file)
    fclose(file);
}

void run_check_rosters(struct run *run) {
  char prefix[NAME_MAX + 3], path[PATH_MAX];
  snprintf(prefix, sizeof prefix, ROSTER_PREFIX "%s" LAUNCH_SEPARATOR, run->launch);
  DIR *folder = opendir(run->folder);
  for (struct dirent *entry; folder && (entry = readdir(folder));)
    if (starts_with(entry->d_name, prefix) && join_path(path, run->folder, entry->d_name))
      check_roster(run, path);
  if (folder)
    closedir(folder);
}
