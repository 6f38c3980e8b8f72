#include "report/formats/profile.h"

#include "report/read/tensors.h"
#include "report/summary/device_summary.h"
#include "symbolize/resolver/demangle.h"

#include <inttypes.h>
#include <stdlib.h>

#define BAR_COLUMNS 30
#define HOLDERS_SHOWN 8

#define DURATION(ns) TEXT_OF(text_add_duration, (double)(ns))
#define SIZE(bytes) TEXT_OF(text_add_size, (double)(bytes))
#define PERCENT(share) TEXT_OF(text_addf, "%.1f%%", 100 * (share))

static void say_step_time(struct screen *screen, const struct profile *profile) {
  const struct steps *steps = &profile->steps;
  if (steps->is_whole_run) {
    say_heading(screen, "The program marks no steps, so this is all %s of it",
                DURATION(steps->mean_ns));
    return;
  }
  say_heading(screen, "Step time %s", DURATION(steps->median_ns));
  say(screen,
      "  the median of steps %" PRIu64 " to %" PRIu64 "; the mean is %s, and 80%% take %s to %s",
      steps->all.items[steps->first].step, steps->all.items[steps->end - 1].step,
      DURATION(steps->mean_ns), DURATION(steps->low_ns), DURATION(steps->high_ns));
  if (steps->warm_up)
    say(screen, "  left out as warm-up: %s, which took %s",
        TEXT_OF(text_add_counted, steps->warm_up, "step"), DURATION(steps->warm_up_ns));
  if (profile->time.step_count && profile->time.step_count < steps->count)
    say(screen, "  the rest is from the %s whose ops the trace has",
        TEXT_OF(text_add_counted, profile->time.step_count, "step"));
}

static void say_split(struct screen *screen, struct profile *profile) {
  struct table table = {.right_aligned = 6};
  table_row(&table, "part", "per step", "share", "", NULL);
  for (int phase = 0; phase <= TIME_IDLE; phase++) {
    double ns = (double)profile->time.phase_ns[phase], share = profile_share(profile, ns);
    const struct wait *wait = phase == PHASE_INPUT || phase == TIME_IDLE
                                  ? profile_longest_wait(profile, phase == PHASE_INPUT)
                                  : NULL;
    struct text bar = text_scratch();
    for (int column = 0; column < share * BAR_COLUMNS - 0.5 && column < BAR_COLUMNS; column++)
      text_add(&bar, "#");
    if (wait && share >= 0.05)
      text_addf(&bar, "  %s %s", DURATION(profile_per_step(profile, (double)wait->ns)),
                TEXT_OF(text_add_wait, profile->process, wait));
    table_row(&table, share_name(phase), DURATION(profile_per_step(profile, ns)), PERCENT(share),
              bar.data, NULL);
  }
  say_end(screen);
  say_table(screen, &table);
}

static void say_groups(struct screen *screen, struct profile *profile, enum grouping grouping,
                       size_t rows) {
  static const char *const titles[] = {"op", "source line", "scope or module"};
  const group_list *groups = &profile->groups[grouping];
  struct table table = {.right_aligned = 7};
  say_heading(screen, "Self time by %s", titles[grouping]);
  table_row(&table, "per step", "share", "calls", titles[grouping], "", NULL);
  for (const struct group *group = groups->items; group < groups->items + groups->count && rows--;
       group++) {
    const char *text = process_source(profile->process, group->place.site)->text;
    table_row(&table, DURATION(profile_per_step(profile, (double)group->self_ns)),
              PERCENT((double)group->self_ns / ((double)profile->self_ns + 1e-9)),
              TEXT_OF(text_addf, "%.4g", profile_per_step(profile, (double)group->calls)),
              group_name(profile, grouping, group),
              grouping == BY_LINE && text ? TEXT_OF(text_addf, "%.60s", skip_blanks(text)) : "",
              NULL);
  }
  say_table(screen, &table);
}

static void say_kernels(struct screen *screen, struct profile *profile, size_t rows) {
  struct process *process = profile->process;
  struct device_summary devices;
  if (profile->gpu_busy == 0 || !device_summary_make(&devices, process))
    return;
  say_heading(
      screen, "GPU time %s of each step, or %s",
      DURATION(profile->gpu_busy * profile_per_step(profile, (double)profile->time.wall_ns)),
      PERCENT(profile->gpu_busy));
  struct table table = {.right_aligned = 3};
  table_row(&table, "whole run", "calls", "op", "line", "kernel or copy", NULL);
  for (size_t i = 0; i < devices.places.count && i < rows && devices.places.items[i].timed; i++) {
    const struct device_total_record *place = &devices.places.items[i];
    table_row(&table, DURATION(place->device_ns), TEXT_OF(text_add_count, place->timed),
              process_name(process, place->op),
              TEXT_OF(text_add_place, process_source(process, place->site), NULL),
              TEXT_OF(text_addf, "%.60s", demangle(process_name(process, place->name))), NULL);
  }
  say_table(screen, &table);
  free(devices.places.items);
}

void text_add_holder_example(struct text *text, const struct profile *profile,
                             const struct holder *holder) {
  struct op_list one = {0};
  op_list_load(&one, &profile->index, (struct range){holder->example_op, holder->example_op});
  LIST_EACH (op, one.ops) {
    for (uint32_t i = op->input_count + op->output_count; i-- > 0 && !text->length;)
      if (shape_elements(op->tensors[i].shape, op->tensors[i].rank) *
              dtype_info(op->tensors[i].dtype)->size ==
          holder->example_bytes)
        text_add_tensor_type(text, &op->tensors[i]);
  }
  op_list_free(&one);
}

static void say_holders(struct screen *screen, struct profile *profile,
                        const struct holding *holding) {
  struct table table = {.right_aligned = 7};
  table_row(&table, "held", "share", "tensors", "largest", "made by", NULL);
  for (size_t i = 0; i < holding->holder_count && i < HOLDERS_SHOWN; i++) {
    const struct holder *holder = &holding->holders[i];
    table_row(&table, SIZE(holder->bytes), PERCENT((double)holder->bytes / (double)holding->bytes),
              TEXT_OF(text_add_count, holder->tensors),
              TEXT_OF(text_add_holder_example, profile, holder),
              TEXT_OF(text_add_op_place, profile->process, holder->place), NULL);
  }
  say_table(screen, &table);
  if (profile->heap.is_estimate)
    say(screen, "  an estimate from one step: the host reports no frees, so a tensor counts until "
                "its last reader");
  if (profile->heap.is_partial)
    say(screen, "  memory from before the trace's first op, such as the weights, is not counted");
}

static const char *device_name(uint32_t code) {
  return TEXT_OF(text_addf, "%s:%" PRIu32, device_type_name(code & 3), code >> 2);
}

static void say_series(struct screen *screen, const struct heap_device *device) {
  static const char *const levels[] = {"_", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  enum { COLUMNS = 80, WIDTH = HEAP_POINTS / COLUMNS };
  say_part(screen, "  ");
  for (size_t column = 0; column < COLUMNS; column++) {
    uint64_t most = 0;
    for (size_t i = column * WIDTH; i < (column + 1) * WIDTH; i++)
      most = device->series[i] > most ? device->series[i] : most;
    say_part(screen, "%s",
             levels[(size_t)(8 * (double)most / (double)device->peak.bytes + 0.5) % 9]);
  }
  say_end(screen);
}

static void say_memory(struct screen *screen, struct profile *profile) {
  const struct heap *heap = &profile->heap;
  for (const struct heap_device *device = heap->devices;
       device < heap->devices + heap->device_count; device++) {
    if (!device->peak.bytes)
      continue;
    say_heading(screen, "Tensors on %s peak at %s, in step %" PRIu64 ", in %s",
                device_name(device->code), SIZE(device->peak.bytes), device->peak.step,
                TEXT_OF(text_add_op_place, profile->process, device->peak.place));
    if (device != heap_main_device(heap))
      continue;
    say_series(screen, device);
    say_holders(screen, profile, &device->peak);
    if (profile->process->state == PROCESS_KILLED && device->live >= device->peak.bytes / 10 * 9)
      say(screen,
          "  the process was killed while it held %s, as when the system runs out of memory",
          SIZE(device->live));
  }
}

void text_add_shortage(struct text *text, struct profile *profile) {
  const struct shortage_record *shortage = profile->heap.shortage;
  text_addf(text, "out of memory on %s at step %" PRIu64 ": ",
            device_name(shortage->device_index << 2 | shortage->device), shortage->step);
  text_add_op_place(text, profile->process, profile->heap.at_shortage.place);
  text_addf(text, " asked for %s, with %s live", shortage->bytes ? SIZE(shortage->bytes) : "more",
            SIZE(profile->heap.at_shortage.bytes));
}

void say_shortage(struct screen *screen, struct profile *profile) {
  const struct frame *source = process_source(profile->process, profile->heap.shortage->site);
  say_heading(screen, "%s", TEXT_OF(text_add_shortage, profile));
  if (is_set(source->text))
    say(screen, "%5" PRIu32 " | %s", source->line, source->text);
  if (profile->heap.at_shortage.holder_count)
    say_holders(screen, profile, &profile->heap.at_shortage);
}

void say_warning(struct screen *screen, const struct growth *growth) {
  const struct trend *trend = growth->soonest;
  say_heading(screen, "%s: %s is at %.3g and %s",
              growth_warns(growth) ? "Early warning" : "Before the finding",
              TEXT_OF(text_add_op_place, growth->process, trend->place), trend->last_value,
              TEXT_OF(text_add_trend, trend));
  say(screen, "  growth %s", TEXT_OF(text_add_growth_onset, growth));
  if (growth->trend_count > 1)
    say(screen, "  %s grow with it",
        TEXT_OF(text_add_counted, growth->trend_count - 1, "other op"));
  say(screen,
      "  hint   lower the learning rate, clip the gradients, or look for a missing normalisation");
}

static void say_half_precision(struct screen *screen, const struct growth *growth) {
  if (!growth->place_count)
    return;
  if (!growth->wide_count) {
    say_heading(screen, "Every measured tensor is small enough for float16");
    return;
  }
  say_heading(screen, "%zu of %zu ops would not fit float16", growth->wide_count,
              growth->place_count);
  for (size_t i = 0; i < growth->wide_count && i < GROWTH_MAX_LISTED; i++)
    say(screen, "  %9.3g  %s", growth->widest[i].absmax,
        TEXT_OF(text_add_op_place, growth->process, growth->widest[i].place));
}

void say_whole_profile(struct screen *screen, struct profile *profile, size_t rows) {
  say_style(screen, STYLE_BOLD);
  say_part(screen, "%s", profile->bottleneck);
  say_style(screen, STYLE_PLAIN);
  say_end(screen);
  say(screen, "  %s", profile->advice);
  if (profile->heap.shortage)
    say_shortage(screen, profile);
  if (profile->growth.trend_count)
    say_warning(screen, &profile->growth);
  if (profile->steps.first < profile->steps.end)
    say_step_time(screen, profile);
  if (profile->time.step_count) {
    say_split(screen, profile);
    say_kernels(screen, profile, rows);
    for (enum grouping grouping = 0; grouping < GROUPING_COUNT; grouping++)
      say_groups(screen, profile, grouping, rows);
  }
  say_memory(screen, profile);
  say_half_precision(screen, &profile->growth);
}

void say_pace(struct screen *screen, const struct ranks_pace *pace) {
  if (pace->ranks.count < 2)
    return;
  say_style(screen, pace->straggler ? STYLE_BOLD : STYLE_PLAIN);
  say_part(screen, "%s", TEXT_OF(text_add_pace, pace));
  say_style(screen, STYLE_PLAIN);
  say_end(screen);
  say_end(screen);
}
