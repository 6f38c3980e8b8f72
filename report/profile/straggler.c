#include "report/profile/straggler.h"

#include "report/profile/steps.h"
#include "report/progress.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define STEPS_MEASURED 1000 /* the last ones */
#define LEAST_SHARE 0.1     /* of a step, for a delay to count */

/* A rank waits inside a collective, just after one that returns at once, or between handing over
 * its last gradient and the update. That last is all that shows of MPI. */
struct step_marks {
  uint64_t collective_ns, last_collective_end, last_backward_end, first_update;
};

struct pass {
  const struct process *process;
  uint64_t first_step, step_count;
  struct step_marks marks[STEPS_MEASURED];
  LIST(uint8_t) name_kinds; /* 0 until it is known */
  struct traced_op sent;    /* a collective outside the backward pass, until the next op */
};

static bool is_collective(struct pass *pass, uint32_t name) {
  enum { COLLECTIVE = 1, OTHER };
  if (name >= pass->process->names.count)
    return false;
  uint8_t *kind = LIST_AT(pass->name_kinds, name);
  const char *text = process_name(pass->process, name);
  if (!*kind)
    *kind = strstr(text, "c10d") || starts_with(text, "Collective") ? COLLECTIVE : OTHER;
  return *kind == COLLECTIVE;
}

static void raise_to(uint64_t *mark, uint64_t time) {
  *mark = time > *mark ? time : *mark;
}

static void take_op(const struct traced_op *op, void *context) {
  struct pass *pass = context;
  if (op->step - pass->first_step >= pass->step_count)
    return;
  struct step_marks *marks = &pass->marks[op->step - pass->first_step];
  uint64_t end = op->start_ns + op->duration_ns;
  uint64_t sent_end = pass->sent.start_ns + pass->sent.duration_ns;
  if (pass->sent.id && op->id == pass->sent.id + 1 && op->start_ns > sent_end)
    marks->collective_ns += op->start_ns - sent_end;
  if (is_collective(pass, op->name)) {
    marks->collective_ns += op->duration_ns;
    if (op->phase == PHASE_BACKWARD)
      raise_to(&marks->last_collective_end, end);
    else
      raise_to(&marks->last_backward_end, end), pass->sent = *op;
  } else if (op->phase == PHASE_BACKWARD) {
    raise_to(&marks->last_backward_end, end);
  } else if (op->phase == PHASE_OPTIMIZER &&
             (!marks->first_update || op->start_ns < marks->first_update)) {
    marks->first_update = op->start_ns;
  }
}

static uint64_t waiting_of(const struct step_marks *marks) {
  uint64_t ready =
      marks->last_collective_end ? marks->last_collective_end : marks->last_backward_end;
  bool is_counted = marks->collective_ns && !marks->last_collective_end;
  return marks->collective_ns +
         (ready && !is_counted && marks->first_update > ready ? marks->first_update - ready : 0);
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
      if (marks->first_update || marks->collective_ns)
        waiting += (double)waiting_of(marks), count++;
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
