/* One launch in a run folder, with all its processes. */
#ifndef REPORT_READ_RUN_H
#define REPORT_READ_RUN_H

#include "report/read/process.h"

#include <limits.h>

typedef LIST(char *) path_list;

struct run {
  char folder[PATH_MAX];
  char launch[NAME_MAX + 1]; /* its id, as the names of its folders spell it */
  path_list process_folders, other_launches;
  path_list strangers; /* process folders of other launches, here and in the folders beside it */
  LIST(uint32_t) missing_ranks; /* known after run_open */
  path_list missing_processes;  /* the names of folders that were made, and are not here */
  uint64_t pruned_processes;
  uint32_t world_size;
  LIST(struct process) processes; /* by rank, then by start; empty until run_read */
};

/* Lists the processes of a launch. With no `folder` it takes TFC_DIR or the newest run under
 * ./tfc-runs, and with no `launch` the newest. On failure it says why in `error`. */
bool run_find(struct run *run, const char *folder, const char *launch, struct text *error);
bool run_read(struct run *run, struct process_reading reading, struct text *error);
/* Both of those, and then the same job's ranks from other machines. On failure it prints the error,
 * and leaves nothing to free. */
bool run_open(struct run *run, const char *folder, const char *launch,
              struct process_reading reading);
/* Adds ranks that other machines ran under a launch id of their own. */
bool run_gather_ranks(struct run *run, struct process_reading reading, struct text *error);
/* Fills in `missing_processes`. */
void run_check_rosters(struct run *run);
void launch_of(const char *process_folder, char launch[NAME_MAX + 1]);
void run_free(struct run *run);

#endif
