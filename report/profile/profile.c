#include "report/profile/profile.h"

#include "common/base/memo.h"

#include <stdlib.h>
#include <string.h>

bool profile_open(struct profile *profile, struct process *process, struct range steps) {
  *profile = (struct profile){.process = process, .uses_gpu = process->device_totals.count};
  op_index_update(&profile->index, process->folder);
  return steps_read(&profile->steps, process, steps, profile->index.times);
}

struct pass {
  struct magnitude_feed feed; /* first, so that the pass can stand for it */
  struct profile *profile;
  struct profile_request request;
};

static void take_event(const struct timed_event *event, void *context) {
  struct pass *pass = context;
  time_take(&pass->profile->time, event);
  heap_take(&pass->profile->heap, event);
  if (pass->request.take_event)
    pass->request.take_event(event, pass->request.context);
}

static void take_magnitude(const struct magnitude *sample, void *context) {
  struct pass *pass = context;
  growth_take(sample, &pass->profile->growth);
  if (pass->request.take_magnitude)
    pass->request.take_magnitude(sample, pass->request.context);
}

static void take_device_work(const struct traced_device_work *work, void *context) {
  struct pass *pass = context;
  time_take_device_work(&pass->profile->time, work);
  if (pass->request.take_device_work)
    pass->request.take_device_work(work, pass->request.context);
}

static const char *name_in(struct process *process, enum grouping grouping, struct op_place place) {
  if (grouping == BY_LINE)
    return TEXT_OF(text_add_place, process_source(process, place.site), process->info.directory);
  const char *name = process_name(process, grouping == BY_OP ? place.name : place.scope);
  return *name || grouping == BY_OP       ? name
         : place.phase == PHASE_OPTIMIZER ? "(optimizer)"
                                          : "(no scope)";
}

const char *group_name(struct profile *profile, enum grouping grouping, const struct group *group) {
  return name_in(profile->process, grouping, group->place);
}

static int compare_groups(const void *a, const void *b) {
  return COMPARE(((const struct group *)b)->self_ns, ((const struct group *)a)->self_ns);
}

static void make_groups(struct profile *profile, enum grouping grouping) {
  struct key_map keys = {0};
  group_list *groups = &profile->groups[grouping];
  LIST_EACH (cost, profile->time.costs) {
    const char *name = name_in(profile->process, grouping, cost->place);
    if (!cost->calls)
      continue;
    size_t index = key_map_add(&keys, hash_bytes(name, strlen(name)), SIZE_MAX);
    struct group *group = LIST_AT(*groups, index);
    group->calls += cost->calls;
    group->self_ns += cost->self_ns;
    if (cost->self_ns >= group->most_ns) {
      group->most_ns = cost->self_ns;
      group->place = cost->place;
    }
    profile->self_ns += grouping == BY_OP ? cost->self_ns : 0;
  }
  LIST_SORT(*groups, compare_groups);
  key_map_free(&keys);
}

void profile_measure(struct profile *profile, struct profile_request request) {
  const struct steps *steps = &profile->steps;
  struct pass pass = {{take_magnitude, .context = &pass}, profile, request};
  time_start(&profile->time, profile->process, steps);
  heap_start(&profile->heap, profile->process, &profile->index);
  growth_start(&profile->growth, profile->process);
  visit_in_time_order(&profile->index, take_event, &pass,
                      (struct event_visitor){magnitude_feed_op, magnitude_feed_verdict, &pass,
                                             .device_work = take_device_work});
  free(pass.feed.waiting);
  time_finish(&profile->time);
  growth_finish(&profile->growth);
  uint64_t last = steps->end > steps->first ? steps->all.items[steps->end - 1].step : 0;
  heap_finish(&profile->heap, &profile->index,
              last < profile->index.steps.last ? last : profile->index.steps.last);
  for (enum grouping grouping = 0; grouping < GROUPING_COUNT; grouping++)
    make_groups(profile, grouping);
  /* Under one call such as trainer.train(), the user's line says nothing. */
  group_list *lines = &profile->groups[BY_LINE];
  if (lines->count && lines->items->self_ns > profile->self_ns / 10 * 9) {
    process_show_library_lines(profile->process);
    free(lines->items);
    *lines = (group_list){0};
    make_groups(profile, BY_LINE);
  }
  profile_find_bottleneck(profile);
}

void profile_free(struct profile *profile) {
  op_index_free(&profile->index);
  free(profile->steps.all.items);
  time_free(&profile->time);
  for (enum grouping grouping = 0; grouping < GROUPING_COUNT; grouping++)
    free(profile->groups[grouping].items);
}
