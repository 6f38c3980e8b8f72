/* Says in one sentence what limits the step. */
#include "report/profile/profile.h"

#include <math.h>

/* Slow input is the cheapest to mend, so it counts as the bottleneck at under half of a step. */
#define INPUT_BOUND_SHARE 0.3
#define GPU_BOUND_SHARE 0.7
#define ONE_GAP_SHARE 0.4 /* of the idle time */

const char *bound_name(enum bound bound) {
  return (const char *[]){"unknown", "input-bound", "compute-bound", "host-bound"}[bound];
}

const char *share_name(int phase) {
  return phase == TIME_IDLE ? "idle" : phase_name(phase);
}

const struct wait *profile_longest_wait(const struct profile *profile, bool of_input) {
  const struct wait *longest = NULL;
  LIST_EACH (wait, profile->time.waits) {
    if (wait->is_input == of_input && wait->ns && (!longest || wait->ns > longest->ns))
      longest = wait;
  }
  return longest;
}

void text_add_wait(struct text *text, struct process *process, const struct wait *wait) {
  const struct frame *before = process_source(process, wait->site_before);
  const struct frame *after = process_source(process, wait->site);
  bool has_two_ends = wait->site_before && wait->site && !frame_same_place(before, after);
  text_add(text, has_two_ends ? "between " : wait->site ? "at " : "after ");
  if (has_two_ends) {
    text_add_place(text, before, NULL);
    text_add(text, " and ");
  }
  text_add_place(text, wait->site ? after : before, NULL);
}

static double percent(const struct profile *profile, uint64_t ns) {
  return 100 * profile_share(profile, (double)ns);
}

static void explain_input(struct profile *profile, struct text *bottleneck, struct text *advice) {
  const struct wait *wait = profile_longest_wait(profile, true);
  text_addf(bottleneck, "%.0f%% of each step is spent waiting ",
            percent(profile, profile->time.phase_ns[PHASE_INPUT]));
  if (wait && wait->site)
    text_add_wait(bottleneck, profile->process, wait);
  else
    text_add(bottleneck, "for data");
  text_add(advice,
           "prepare batches ahead of time, with workers or prefetching, or cache what is decoded");
}

static void explain_host(struct profile *profile, struct text *bottleneck, struct text *advice) {
  const struct wait *wait = profile_longest_wait(profile, false);
  uint64_t idle_ns = profile->time.phase_ns[TIME_IDLE];
  if (profile->gpu_busy > 0)
    text_addf(bottleneck, "the GPU is busy for only %.0f%% of each step, and ",
              100 * profile->gpu_busy);
  text_addf(bottleneck, "%.0f%% of %s passes outside any op", percent(profile, idle_ns),
            profile->gpu_busy > 0 ? "it" : "each step");
  if (wait && (double)wait->ns >= ONE_GAP_SHARE * (double)idle_ns &&
      profile_share(profile, (double)wait->ns) > 0.15) {
    text_addf(bottleneck, ", %.0f%% ", percent(profile, wait->ns));
    text_add_wait(bottleneck, profile->process, wait);
    text_add(advice,
             "see what the program does there, such as logging, saving or waiting for others");
  } else {
    text_addf(bottleneck, ", spread over %.0f ops",
              profile_per_step(profile, (double)profile->time.op_count));
    text_add(advice, "run fewer and larger ops: raise the batch size, or compile the step");
  }
}

static void explain_compute(struct profile *profile, struct text *bottleneck, struct text *advice) {
  const uint64_t *phase_ns = profile->time.phase_ns;
  if (profile->gpu_busy > 0) {
    text_addf(bottleneck, "the GPU is busy for %.0f%% of each step", 100 * profile->gpu_busy);
    text_add(advice, "only a smaller model, a narrower type or faster kernels will help");
    return;
  }
  const struct group *top = profile->groups[BY_OP].items;
  text_addf(
      bottleneck,
      "%.0f%% of each step is spent in ops, and %.0f%% of their time in %s, most of all at %s",
      percent(profile,
              phase_ns[PHASE_FORWARD] + phase_ns[PHASE_BACKWARD] + phase_ns[PHASE_OPTIMIZER]),
      100 * (double)top->self_ns / fmax((double)profile->self_ns, 1),
      group_name(profile, BY_OP, top),
      TEXT_OF(text_add_place, process_source(profile->process, top->place.site), NULL));
  text_add(advice, "only a smaller model, a narrower type or more cores will help");
}

void profile_find_bottleneck(struct profile *profile) {
  const struct time_split *time = &profile->time;
  struct text bottleneck = TEXT_OVER(profile->bottleneck), advice = TEXT_OVER(profile->advice);
  for (size_t gpu = 0; gpu < TIME_MAX_GPUS; gpu++)
    profile->gpu_busy =
        fmax(profile->gpu_busy, fmin(profile_share(profile, (double)time->busy_ns[gpu]), 1));
  if (!time->step_count || !profile->groups[BY_OP].count) {
    text_add(&bottleneck, "no verdict: the trace has no ops of these steps");
    text_add(&advice,
             "set TFC_STEPS to a window in them, or use `tfc profile --record N` on a running job");
    return;
  }
  double input = profile_share(profile, (double)time->phase_ns[PHASE_INPUT]);
  double idle = profile_share(profile, (double)time->phase_ns[TIME_IDLE]);
  profile->bound = profile->gpu_busy >= GPU_BOUND_SHARE               ? BOUND_COMPUTE
                   : input >= INPUT_BOUND_SHARE && input >= idle      ? BOUND_INPUT
                   : profile->gpu_busy > 0 || idle > 1 - input - idle ? BOUND_HOST
                                                                      : BOUND_COMPUTE;
  text_addf(&bottleneck, "%s: ", bound_name(profile->bound));
  (profile->bound == BOUND_INPUT  ? explain_input
   : profile->bound == BOUND_HOST ? explain_host
                                  : explain_compute)(profile, &bottleneck, &advice);
  if (profile->uses_gpu && profile->gpu_busy == 0) {
    advice = TEXT_OVER(profile->advice);
    text_add(&advice, "these are the host's times, and a GPU runs behind it: set TFC_CUPTI=1 to "
                      "time its kernels");
  }
}
