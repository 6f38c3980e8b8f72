/* Machines that share no launcher's id each make their own. Their launches are one job if they have
 * the same key and size, began at about the same time, and have no rank in common. */
#include "report/read/run.h"

#include <stdlib.h>
#include <string.h>

#define MAX_WORLD_SIZE (1 << 20)
/* Ranks wait this long for each other by default, and clocks differ a little too. */
#define MOST_NS_APART (35 * 60 * 1000000000ULL)

struct candidate {
  const char *folder;
  char launch[NAME_MAX + 1];
  uint32_t rank;
  uint64_t apart_ns;
  bool is_settled;
};
typedef LIST(struct candidate) candidate_list;

static int compare_candidates(const void *a, const void *b) {
  return COMPARE(((const struct candidate *)a)->apart_ns, ((const struct candidate *)b)->apart_ns);
}

static void list_candidates(candidate_list *list, const struct run *run,
                            const struct process_record *own) {
  for (size_t i = 0; i < run->strangers.count; i++) {
    struct process process;
    process_peek(&process, run->strangers.items[i]);
    const struct process_record *info = &process.info;
    struct candidate candidate = {run->strangers.items[i], "", info->rank,
                                  info->start_ns > own->start_ns ? info->start_ns - own->start_ns
                                                                 : own->start_ns - info->start_ns,
                                  false};
    launch_of(candidate.folder, candidate.launch);
    bool has_same_id = !strcmp(candidate.launch, run->launch);
    if (info->world_size == own->world_size && info->rank < own->world_size &&
        (has_same_id || (info->job_key == own->job_key && candidate.apart_ns < MOST_NS_APART))) {
      candidate.apart_ns = has_same_id ? 0 : candidate.apart_ns;
      *LIST_ADD(*list) = candidate;
    }
    process_free(&process);
  }
  LIST_SORT(*list, compare_candidates);
}

static bool come_together(const struct candidate *a, const struct candidate *b) {
  size_t length = base_name(a->folder) - a->folder;
  return !strcmp(a->launch, b->launch) && !strncmp(a->folder, b->folder, length);
}

static void forget_other_launch(struct run *run, const char *launch) {
  path_list *others = &run->other_launches;
  size_t kept = 0;
  for (size_t i = 0; i < others->count; i++)
    if (strcmp(others->items[i], launch) != 0)
      others->items[kept++] = others->items[i];
    else
      free(others->items[i]);
  others->count = kept;
}

static void take_launch_of(struct run *run, const struct candidate *first,
                           candidate_list *candidates, bool *has_rank) {
  bool overlaps = false;
  LIST_EACH (other, *candidates) {
    if (come_together(first, other)) {
      overlaps |= has_rank[other->rank];
      other->is_settled = true;
    }
  }
  if (overlaps)
    return;
  LIST_EACH (other, *candidates) {
    if (!come_together(first, other))
      continue;
    has_rank[other->rank] = true;
    *LIST_ADD(run->process_folders) = duplicate_string(other->folder);
  }
  forget_other_launch(run, first->launch);
}

bool run_gather_ranks(struct run *run, struct process_reading reading, struct text *error) {
  const struct process_record *own = NULL;
  LIST_EACH (process, run->processes) {
    if (process->info.world_size > run->world_size && process->info.world_size <= MAX_WORLD_SIZE) {
      own = &process->info;
      run->world_size = own->world_size;
    }
  }
  if (!own)
    return true;
  bool *has_rank = allocate(run->world_size);
  LIST_EACH (process, run->processes) {
    if (process->info.rank < run->world_size && process->info.world_size)
      has_rank[process->info.rank] = true;
  }
  candidate_list candidates = {0};
  if (memchr(has_rank, false, run->world_size))
    list_candidates(&candidates, run, own);
  LIST_EACH (candidate, candidates) {
    if (!candidate->is_settled)
      take_launch_of(run, candidate, &candidates, has_rank);
  }
  for (uint32_t rank = 0; rank < run->world_size; rank++)
    if (!has_rank[rank])
      *LIST_ADD(run->missing_ranks) = rank;
  free(candidates.items);
  free(has_rank);
  return run_read(run, reading, error);
}
