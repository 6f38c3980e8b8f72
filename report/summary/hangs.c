#include "report/summary/hangs.h"

#include "common/base/system.h"

#include <inttypes.h>

#define LEAST_WAIT_NS 10000000000U
#define TIMES_THE_USUAL 3

/* The latest moment at which it is known to have existed, counted from its start. */
static uint64_t last_alive_ns(const struct process *process) {
  uint64_t now = clock_ns(CLOCK_REALTIME);
  bool is_running = process->state == PROCESS_RUNNING && now > process->info.start_ns;
  return is_running ? now - process->info.start_ns : process->activity.alive_ns;
}

static uint64_t later(uint64_t a, uint64_t b) {
  return a > b ? a : b;
}

static uint64_t last_active_ns(const struct process *process) {
  uint64_t time = process->last_step.start_ns + process->last_step.duration_ns;
  LIST_EACH (op, process->last_ops) {
    time = later(time, op->start_ns + op->duration_ns);
  }
  for (int i = 0; i < LIVE_COLLECTIVES; i++)
    time = later(time, process->activity.collectives[i].entered_ns);
  return time;
}

uint64_t process_idle_ns(const struct process *process) {
  uint64_t active = last_active_ns(process);
  return active ? later(last_alive_ns(process), active) - active : 0;
}

static void add_op(struct text *text, struct process *process, uint32_t name, uint32_t site) {
  text_add_escaped(text, process_name(process, name));
  text_add(text, " at ");
  text_add_place(text, process_source(process, site), process->info.directory);
}

void text_add_last_activity(struct text *text, struct process *process) {
  if (process->in_flight.count) {
    text_add(text, "it is inside ");
    add_op(text, process, process->in_flight.items->name, process->in_flight.items->site);
  } else if (process->last_ops.count) {
    const struct traced_op *last = &process->last_ops.items[process->last_ops.count - 1];
    text_add(text, "its last op was ");
    add_op(text, process, last->name, last->site);
  } else {
    text_addf(text, "it has done %" PRIu64 " steps", (uint64_t)process->totals.steps);
  }
  if (!process_idle_ns(process))
    return;
  text_add(text, ", and no op has ended for ");
  text_add_duration(text, (double)process_idle_ns(process));
}

static bool is_of_group(const struct process *process, const struct live_collective *entry,
                        const char *group) {
  return entry->sequence && !strcmp(process_name(process, entry->group), group);
}

/* The entry with this sequence number, or with 0 the newest of the group. May be NULL. */
static const struct live_collective *find_entry(const struct process *process, const char *group,
                                                uint64_t sequence) {
  const struct live_collective *all = process->activity.collectives, *best = NULL;
  for (const struct live_collective *entry = all; entry < all + LIVE_COLLECTIVES; entry++)
    if (is_of_group(process, entry, group) &&
        (sequence ? entry->sequence == sequence : !best || entry->sequence > best->sequence))
      best = entry;
  return best;
}

/* What ranks gather or exchange may rightly differ in size. */
static bool disagree(const struct live_collective *a, const struct live_collective *b) {
  bool needs_one_size = a->kind == COLLECTIVE_REDUCE || a->kind == COLLECTIVE_BROADCAST;
  return a->kind != b->kind || (needs_one_size && a->elements != b->elements);
}

/* A rank's helpers, such as its data loaders, have its rank too. */
static bool is_main_process(const struct run *run, const struct process *process) {
  LIST_EACH (other, run->processes) {
    if (other->info.rank == process->info.rank && other->info.world_size > 1 &&
        (other->activity.collective_count != process->activity.collective_count
             ? other->activity.collective_count > process->activity.collective_count
             : process_is_busier(other, process)))
      return false;
  }
  return process->info.world_size > 1;
}

static void add_call(struct text *text, struct process *process,
                     const struct live_collective *entry) {
  text_addf(text, "rank %" PRIu32 " called ", process->info.rank);
  add_op(text, process, entry->name, entry->site);
  text_add(text, " with ");
  text_add_counted(text, entry->elements, "element");
}

static void describe_mismatch(struct hang *hang, struct process *other,
                              const struct live_collective *its) {
  struct text text = TEXT_OVER(hang->headline);
  text_addf(&text, "ranks %" PRIu32 " and %" PRIu32 " called different collectives",
            hang->waiter->info.rank, other->info.rank);
  text = TEXT_OVER(hang->explanation);
  add_call(&text, hang->waiter, &hang->collective);
  text_add(&text, ", where ");
  add_call(&text, other, its);
  hang->hint =
      "every rank must call the same collectives, in the same order and with the same shapes";
}

static void describe_absence(struct hang *hang, const struct run *run, struct process *missing) {
  const char *group = process_name(hang->waiter, hang->collective.group);
  struct text text = TEXT_OVER(hang->headline);
  size_t waiting = 0;
  text_addf(&text, "rank %" PRIu32 " is missing from ", missing->info.rank);
  text_add_escaped(&text, process_name(hang->waiter, hang->collective.name));
  text_addf(&text, " at step %" PRIu64, hang->step);
  LIST_EACH (process, run->processes) {
    waiting += find_entry(process, group, hang->collective.sequence) != NULL;
  }
  text = TEXT_OVER(hang->explanation);
  text_addf(&text, "rank %" PRIu32, hang->waiter->info.rank);
  text_addf(&text, waiting > 1 ? " and %zu more have" : " has", waiting - 1);
  text_add(&text, " waited in it for ");
  text_add_duration(&text, (double)(last_alive_ns(hang->waiter) - hang->collective.entered_ns));
  text_addf(&text, "; rank %" PRIu32 " (%s) has not entered it: ", missing->info.rank,
            process_state_name(missing->state));
  text_add_last_activity(&text, missing);
  hang->hint =
      "see what that rank does after its last op: look for a branch on the rank or on the data, "
      "a loader that ran out sooner, or a stalled read";
}

static size_t count_alike(const struct run *run, const char *group,
                          const struct live_collective *entry) {
  size_t count = 0;
  LIST_EACH (process, run->processes) {
    const struct live_collective *its = find_entry(process, group, entry->sequence);
    count += its && !disagree(entry, its);
  }
  return count;
}

/* A rank that has left no entry for a group is known to be in it only if it is the group of all. */
static bool is_absent(const struct process *other, const char *group, uint64_t sequence) {
  const struct live_collective *newest = find_entry(other, group, 0);
  bool is_of_all = !*group || !strcmp(group, "0");
  bool has_ended = other->state == PROCESS_ENDED || other->state == PROCESS_STOPPED;
  return newest ? newest->sequence < sequence
                : is_of_all && (has_ended || other->activity.collective_count < LIVE_COLLECTIVES);
}

static bool explain(struct hang *hang, struct run *run, bool wants_mismatch) {
  const char *group = process_name(hang->waiter, hang->collective.group);
  LIST_EACH (other, run->processes) {
    const struct live_collective *its = find_entry(other, group, hang->collective.sequence);
    bool is_guilty = wants_mismatch ? its && disagree(&hang->collective, its) &&
                                          count_alike(run, group, its) <=
                                              count_alike(run, group, &hang->collective)
                                    : is_absent(other, group, hang->collective.sequence);
    if (other == hang->waiter || !is_guilty || !is_main_process(run, other))
      continue;
    hang->missing_rank = other->info.rank;
    if (wants_mismatch)
      describe_mismatch(hang, other, its);
    else
      describe_absence(hang, run, other);
    return true;
  }
  return false;
}

static bool is_stuck(const struct process *process) {
  uint64_t usual = later(process->activity.longest_gap_ns,
                         process->step_summaries > 2 ? process->last_step.duration_ns : 0);
  return process_idle_ns(process) >= later(LEAST_WAIT_NS, TIMES_THE_USUAL * usual);
}

/* Collectives are queued, so a rank may have entered several. It is stuck in the oldest that lacks
 * someone. A mismatch may also kill the job at once. */
static bool find_for(struct hang *hang, struct run *run, struct process *waiter,
                     bool wants_mismatch) {
  const struct live_activity *activity = &waiter->activity;
  bool has_died = waiter->state == PROCESS_KILLED || waiter->state == PROCESS_CRASHED;
  if (!is_stuck(waiter) && !(wants_mismatch && has_died))
    return false;
  for (uint64_t age = LIVE_COLLECTIVES; age > 0; age--) {
    const struct live_collective *entry =
        &activity->collectives[(activity->collective_count + LIVE_COLLECTIVES - age) %
                               LIVE_COLLECTIVES];
    *hang = (struct hang){waiter, .step = waiter->totals.steps};
    memcpy(&hang->collective, entry, sizeof *entry);
    if (entry->sequence && explain(hang, run, wants_mismatch))
      return true;
  }
  return false;
}

/* A missing rank that itself waits for another is not the cause. */
bool hang_find(struct hang *hang, struct run *run) {
  LIST_EACH (process, run->processes) {
    if (process->activity.collective_count && find_for(hang, run, process, true))
      return true;
  }
  bool is_found = false;
  for (size_t hops = 0; hops < run->processes.count; hops++) {
    static struct hang next;
    bool has_next = false;
    LIST_EACH (process, run->processes) {
      if (!has_next && process->activity.collective_count &&
          (!is_found || process->info.rank == hang->missing_rank))
        has_next = find_for(&next, run, process, false);
    }
    if (!has_next)
      break;
    *hang = next;
    is_found = true;
  }
  return is_found;
}
