#include "report/profile/steps.h"

#include <stdlib.h>
#include <string.h>

#define MAX_STEPS 4000000
#define MAX_WARM_UP 10
#define SLOW_RATIO 1.5

static void add_step(const struct step_record *record, void *context) {
  struct steps *steps = context;
  if (steps->all.count == MAX_STEPS) {
    steps->all.count /= 2;
    memmove(steps->all.items, steps->all.items + steps->all.count,
            steps->all.count * sizeof *steps->all.items);
  }
  *LIST_ADD(steps->all) =
      (struct timed_step){record->step, record->start_ns,    record->start_ns + record->duration_ns,
                          record->ops,  (float)record->loss, .has_loss = record->has_loss};
}

static int compare_steps(const void *a, const void *b) {
  return COMPARE(((const struct timed_step *)a)->step, ((const struct timed_step *)b)->step);
}

static int compare_doubles(const void *a, const void *b) {
  return COMPARE(*(const double *)a, *(const double *)b);
}

static double duration_of(const struct steps *steps, size_t index) {
  return (double)steps->all.items[index].end_ns - (double)steps->all.items[index].start_ns;
}

static void measure(struct steps *steps) {
  double *durations = allocate((steps->end - steps->first) * sizeof *durations), sum = 0;
  size_t count = 0;
  for (size_t i = steps->first; i < steps->end; i++)
    if (!steps->all.items[i].made_finding || (!count && i + 1 == steps->end))
      sum += durations[count++] = duration_of(steps, i);
  steps->mean_ns = count ? sum / (double)count : 0;
  steps->count = count;
  qsort(durations, count, sizeof *durations, compare_doubles);
  steps->median_ns = (durations[(count - 1) / 2] + durations[count / 2]) / 2;
  steps->low_ns = durations[count / 10];
  steps->high_ns = durations[count - 1 - count / 10];
  free(durations);
}

/* Step 0 holds the program's set-up. The next few may still be tracing, compiling or filling
 * caches. */
static void leave_out_warm_up(struct steps *steps) {
  size_t most = steps->first + (steps->end - steps->first) / 3;
  while (steps->first + 1 < steps->end) {
    uint64_t step = steps->all.items[steps->first].step;
    double duration = duration_of(steps, steps->first);
    if (step &&
        (step >= MAX_WARM_UP || steps->first >= most || duration <= SLOW_RATIO * steps->median_ns))
      break;
    steps->warm_up++, steps->warm_up_ns += duration;
    steps->first++;
  }
}

static void mark_findings(struct steps *steps, const struct process *process) {
  static struct finding finding;
  LIST_EACH (record, process->findings) {
    struct wire fields = *record;
    wire_finding(&fields, &finding);
    struct timed_step key = {.step = finding.reached_step}, *step = NULL;
    if (steps->all.count > process->findings.count + 1)
      step = bsearch(&key, steps->all.items, steps->all.count, sizeof key, compare_steps);
    if (step)
      step->made_finding = true;
  }
}

bool steps_read(struct steps *steps, const struct process *process, struct range wanted,
                struct range times) {
  *steps = (struct steps){0};
  process_visit_steps(process, add_step, steps);
  LIST_SORT(steps->all, compare_steps);
  mark_findings(steps, process);
  if (!steps->all.count && times.first <= times.last) {
    *LIST_ADD(steps->all) = (struct timed_step){process->totals.steps, .end_ns = times.last};
    steps->is_whole_run = true;
  }
  while (steps->first < steps->all.count && steps->all.items[steps->first].step < wanted.first)
    steps->first++;
  for (steps->end = steps->first;
       steps->end < steps->all.count && steps->all.items[steps->end].step <= wanted.last;)
    steps->end++;
  if (steps->first == steps->end)
    return false;
  measure(steps);
  leave_out_warm_up(steps);
  measure(steps);
  return true;
}
