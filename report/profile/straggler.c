#include "report/profile/straggler.h"

#include "report/base/progress.h"
#include "report/profile/steps.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define STEPS_MEASURED 1000 /* the last ones */
#define LEAST_SHARE 0.1     /* of a step, for a delay to count */

/* A rank waits inside a collective, and after one that returns at once: at its next op, or if the
 * backward pass goes on meanwhile, before the update. MPI shows only as a pause on leaving the
 * backward pass. */
struct step_marks {
  uint64_t collective_ns, pause_ns;
  uint64_t last_reduction_end, first_update;
  bool has_begun_backward;
};

struct pass {
  const struct process *process;
  uint64_t first_step, step_count;
  struct step_marks marks[STEPS_MEASURED];
  LIST(uint8_t) name_kinds; /* 0 until it is known */
  uint64_t last_id, last_end;
  bool last_was_sent; /* a collective outside the backward pass */
};

/* Formats 1 and 2 do not mark collectives. */
static bool is_named_as_collective(struct pass *pass, uint32_t name) {
  enum { COLLECTIVE = 1, OTHER };
  if (name >= pass->process->names.count)
    return false;
  uint8_t *kind = LIST_AT(pass->name_kinds, name);
  const char *text = process_name(pass->process, name);
  if (!*kind)
    *kind = strstr(text, "c10d") || starts_with(text, "Collective") ? COLLECTIVE : OTHER;
  return *kind == COLLECTIVE;
}

static void take_op(const struct traced_op *op, void *context) {
  struct pass *pass = context;
  if (op->step - pass->first_step >= pass->step_count)
    return;
  struct step_marks *marks = &pass->marks[op->step - pass->first_step];
  bool follows = op->id == pass->last_id + 1 && op->start_ns > pass->last_end;
  uint64_t gap = follows ? op->start_ns - pass->last_end : 0;
  bool is_backward = op->phase == PHASE_BACKWARD;
  bool sends =
      pass->process->version < 3 ? is_named_as_collective(pass, op->name) : op->collective.kind;
  marks->collective_ns += (pass->last_was_sent ? gap : 0) + (sends ? op->duration_ns : 0);
  if (marks->has_begun_backward && !marks->first_update)
    marks->pause_ns = is_backward ? 0 : marks->pause_ns + gap;
  marks->has_begun_backward |= is_backward;
  pass->last_id = op->id;
  pass->last_end = op->start_ns + op->duration_ns;
  pass->last_was_sent = sends && !is_backward;
  if (sends && is_backward)
    marks->last_reduction_end = pass->last_end;
  if (op->phase == PHASE_OPTIMIZER && marks->has_begun_backward && !marks->first_update)
    marks->first_update = op->start_ns;
}

static uint64_t waiting_of(const struct step_marks *marks) {
  if (!marks->collective_ns)
    return marks->pause_ns;
  uint64_t sent = marks->last_reduction_end;
  return marks->collective_ns +
         (sent && marks->first_update > sent ? marks->first_update - sent : 0);
}

static void measure_rank(struct ranks_pace *pace, const struct process *process,
                         struct range wanted) {
  static struct pass pass;
  struct steps steps;
  if (steps_read(&steps, process, wanted, RANGE_EMPTY)) {
    uint64_t last = steps.all.items[steps.end - 1].step, first = steps.all.items[steps.first].step;
    first = last - first >= STEPS_MEASURED ? last - STEPS_MEASURED + 1 : first;
    pass = (struct pass){process, first, .step_count = last - first + 1};
    process_visit_events(process, (struct event_visitor){take_op, .context = &pass});
    double waiting = 0, count = 0;
    for (const struct step_marks *marks = pass.marks; marks < pass.marks + pass.step_count; marks++)
      if (marks->first_update || marks->collective_ns) {
        waiting += (double)waiting_of(marks);
        count++;
      }
    if (count > 0)
      *LIST_ADD(pace->ranks) = (struct rank_pace){process->info.rank, process->info.host,
                                                  steps.mean_ns, waiting / count};
    free(pass.name_kinds.items);
  }
  free(steps.all.items);
}

static int compare_waiting(const void *a, const void *b) {
  return COMPARE(((const struct rank_pace *)a)->waiting_ns,
                 ((const struct rank_pace *)b)->waiting_ns);
}

void pace_measure(struct ranks_pace *pace, const struct run *run, struct range steps) {
  const struct process *all = run->processes.items, *end = all + run->processes.count;
  for (const struct process *process = all; process < end && all->info.rank != end[-1].info.rank;) {
    const struct process *trainer = process;
    for (; process < end && process->info.rank == trainer->info.rank; process++)
      trainer = process_is_busier(process, trainer) ? process : trainer;
    measure_rank(pace, trainer, steps);
    progress_show("comparing ranks", process - all, run->processes.count);
  }
  progress_end();
  if (pace->ranks.count < 2)
    return;
  LIST_SORT(pace->ranks, compare_waiting);
  const struct rank_pace *least = pace->ranks.items, *typical = least + pace->ranks.count / 2;
  pace->delay_ns = typical->waiting_ns - least->waiting_ns;
  pace->straggler = pace->delay_ns > LEAST_SHARE * typical->step_ns ? least : NULL;
}

void text_add_pace(struct text *text, const struct ranks_pace *pace) {
  const struct rank_pace *slow = pace->straggler;
  if (!slow) {
    text_addf(text, "no straggler among %zu ranks", pace->ranks.count);
    return;
  }
  text_addf(text, "straggler: rank %" PRIu32 " on %s keeps the other%s waiting ", slow->rank,
            slow->host, pace->ranks.count > 2 ? "s" : "");
  text_add_duration(text, pace->delay_ns);
  text_addf(text, " in each step (%.0f%%)",
            100 * pace->delay_ns / pace->ranks.items[pace->ranks.count / 2].step_ns);
}
