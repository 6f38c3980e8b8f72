/* Each moment of a step goes to the phase of an op that is computing; else to input, if the program
 * is waiting for data; else it is idle. */
#include "report/profile/time.h"

#include "common/base/memo.h"
#include "report/summary/device_summary.h"

#include <stdlib.h>
#include <string.h>

#define MAX_STRETCHES 200000
#define MAX_ROWS 200000
#define LONGEST_DISPATCH_NS 2000000
#define MAX_OPEN_SCOPES 256

struct stretch {
  uint64_t start_ns, end_ns;
  uint32_t thread, cost, site; /* the second is an index; NO_COST for a scope that loads data */
  uint8_t phase;
  bool computes; /* on an array, so the step has its data by then */
};
#define NO_COST UINT32_MAX

struct open_scope {
  uint32_t thread;
  bool loads_data;
  uint64_t start_ns;
};

void time_start(struct time_split *split, const struct process *process,
                const struct steps *steps) {
  *split = (struct time_split){
      .process = process, .steps = steps, .step = steps->first, .is_in_order = true};
}

static int compare_starts(const void *left, const void *right) {
  const struct stretch *a = left, *b = right;
  return a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns)
                                    : COMPARE(b->end_ns, a->end_ns);
}

static int compare_in_threads(const void *left, const void *right) {
  const struct stretch *a = left, *b = right;
  return a->thread != b->thread ? COMPARE(a->thread, b->thread) : compare_starts(a, b);
}

/* An op that runs others, as one that fetches a batch may, keeps only the rest of its time. */
static void count_self_times(struct time_split *split) {
  const struct stretch *outer[16];
  size_t depth = 0;
  LIST_EACH (each, split->stretches) {
    if (each->cost == NO_COST)
      continue;
    while (depth &&
           (outer[depth - 1]->thread != each->thread || outer[depth - 1]->end_ns < each->end_ns))
      depth--;
    uint64_t duration = each->end_ns - each->start_ns;
    if (depth) {
      uint64_t *outer_ns = &split->costs.items[outer[depth - 1]->cost].self_ns;
      *outer_ns -= duration < *outer_ns ? duration : *outer_ns;
    }
    split->costs.items[each->cost].self_ns += duration;
    split->costs.items[each->cost].calls++;
    split->op_count++;
    if (depth < ARRAY_LENGTH(outer))
      outer[depth++] = each;
  }
}

static void add_wait(struct time_split *split, bool is_input, uint32_t site, uint64_t ns) {
  uint32_t before = is_input ? 0 : split->last_site;
  size_t index = key_map_add(&split->wait_keys,
                             hash_combine(is_input, (uint64_t)before << 32 | site), MAX_ROWS);
  if (index == split->waits.count)
    *LIST_ADD(split->waits) = (struct wait){before, site, is_input, 0};
  if (index != KEY_ABSENT)
    split->waits.items[index].ns += ns;
}

/* A scope has no line, so it goes by the first op in or after it. */
static uint32_t site_from(const struct time_split *split, const struct stretch *stretch) {
  const struct stretch *end = split->stretches.items + split->stretches.count;
  while (stretch < end && !stretch->site)
    stretch++;
  return stretch < end ? stretch->site : 0;
}

static uint64_t cover(uint64_t *covered_ns, uint64_t start_ns, uint64_t end_ns) {
  start_ns = start_ns > *covered_ns ? start_ns : *covered_ns;
  *covered_ns = end_ns > *covered_ns ? end_ns : *covered_ns;
  return end_ns > start_ns ? end_ns - start_ns : 0;
}

/* If the program does not mark its data loading, the time before a step's first computing op counts
 * as loading. A short gap just before that op does not: it is the framework's dispatch. */
static bool is_loading(const struct time_split *split, const struct stretch *next,
                       uint64_t gap_ns) {
  bool leads_up = !split->has_computed && next->phase == PHASE_FORWARD &&
                  (!next->computes || gap_ns > LONGEST_DISPATCH_NS);
  return !split->has_marked_input && (next->phase == PHASE_INPUT || leads_up);
}

static void sweep(struct time_split *split, uint64_t start_ns, uint64_t end_ns) {
  uint64_t any_until = start_ns, compute_until = start_ns, computing = 0, idle = 0;
  LIST_EACH (each, split->stretches) {
    uint64_t gap = each->start_ns > any_until ? each->start_ns - any_until : 0;
    bool gap_is_input = is_loading(split, each, gap);
    uint64_t added = cover(&any_until, each->start_ns, each->end_ns);
    if (gap)
      add_wait(split, gap_is_input, site_from(split, each), gap);
    idle += gap_is_input ? 0 : gap;
    if (each->phase == PHASE_INPUT) {
      add_wait(split, true, site_from(split, each), added);
    } else {
      added = cover(&compute_until, each->start_ns, each->end_ns);
      split->phase_ns[each->phase] += added;
      computing += added;
      split->has_computed |= each->computes;
    }
    split->last_site = each->site ? each->site : split->last_site;
  }
  if (end_ns > any_until)
    add_wait(split, false, 0, end_ns - any_until);
  idle += end_ns > any_until ? end_ns - any_until : 0;
  split->phase_ns[TIME_IDLE] += idle;
  split->phase_ns[PHASE_INPUT] += end_ns - start_ns - computing - idle;
  split->wall_ns += end_ns - start_ns;
}

/* Splits the step in progress as far as `end_ns`. */
static void flush(struct time_split *split, uint64_t end_ns) {
  const struct timed_step *step = &split->steps->all.items[split->step];
  uint64_t start_ns = split->done_ns > step->start_ns ? split->done_ns : step->start_ns;
  /* A window or the cap may have left only a few of a step's ops. */
  bool is_traced = split->stretches.count &&
                   (split->done_ns > step->start_ns || split->stretches.count == MAX_STRETCHES ||
                    split->stretches.count * 10 >= step->ops * 9);
  if (is_traced && !step->made_finding && end_ns >= start_ns) {
    if (!split->is_in_order)
      LIST_SORT(split->stretches, compare_in_threads);
    count_self_times(split);
    if (!split->is_in_order)
      LIST_SORT(split->stretches, compare_starts);
    sweep(split, start_ns, end_ns);
    split->step_count += end_ns == step->end_ns;
    split->done_ns = end_ns;
  }
  split->stretches.count = 0;
  split->is_in_order = true;
}

/* Moves on to the step in which this time falls. Returns false if that is not measured. */
static bool reach(struct time_split *split, uint64_t time_ns) {
  const struct steps *steps = split->steps;
  for (; split->step < steps->end && time_ns > steps->all.items[split->step].end_ns;
       split->step++) {
    flush(split, steps->all.items[split->step].end_ns);
    split->has_computed = split->has_marked_input = false;
  }
  return split->step < steps->end && time_ns >= steps->all.items[split->step].start_ns;
}

static void add_stretch(struct time_split *split, struct stretch stretch) {
  size_t count = split->stretches.count;
  uint64_t step_end_ns = split->steps->all.items[split->step].end_ns;
  stretch.start_ns = stretch.start_ns < stretch.end_ns ? stretch.start_ns : stretch.end_ns;
  split->is_in_order &= !count || stretch.start_ns >= split->stretches.items[count - 1].end_ns;
  *LIST_ADD(split->stretches) = stretch;
  if (split->stretches.count == MAX_STRETCHES)
    flush(split, stretch.end_ns < step_end_ns ? stretch.end_ns : step_end_ns);
}

static bool names_loading(const char *scope) {
  static const char *const words[] = {"input", "data", "load", "batch", "fetch", "next_batch"};
  for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
    size_t length = strlen(words[i]);
    if (!strncasecmp(scope, words[i], length) && strchr("_ /", scope[length]) &&
        !strcasestr(scope, "norm"))
      return true;
  }
  return starts_with(scope, "enumerate(DataLoader)");
}

static void end_scope(struct time_split *split, const struct timed_event *end) {
  for (size_t i = split->scopes.count; i-- > 0;) {
    struct open_scope scope = split->scopes.items[i];
    if (scope.thread != end->thread)
      continue;
    memmove(split->scopes.items + i, split->scopes.items + i + 1,
            (--split->scopes.count - i) * sizeof scope);
    if (scope.loads_data && reach(split, end->time_ns)) {
      split->has_marked_input = true;
      add_stretch(split, (struct stretch){scope.start_ns, end->time_ns, end->thread, NO_COST,
                                          .phase = PHASE_INPUT});
    }
    return;
  }
}

static void take_op(struct time_split *split, const struct timed_event *op) {
  struct op_place place = {op->name, op->forward_name, op->site, op->scope, op->phase};
  size_t cost = key_map_add(&split->cost_keys, op_place_key(place), MAX_ROWS);
  if (cost == split->costs.count)
    *LIST_ADD(split->costs) = (struct op_cost){.place = place};
  split->has_marked_input |= op->phase == PHASE_INPUT &&
                             starts_with(process_name(split->process, op->name), "IteratorGetNext");
  add_stretch(split,
              (struct stretch){op->start_ns, op->time_ns, op->thread, cost == KEY_ABSENT ? 0 : cost,
                               op->site, op->phase, op->reads_an_array && op->writes});
}

void time_take(struct time_split *split, const struct timed_event *event) {
  if (event->kind == TIMED_OP && reach(split, event->time_ns))
    take_op(split, event);
  else if (event->kind == TIMED_SCOPE_END)
    end_scope(split, event);
  else if (event->kind == TIMED_SCOPE_BEGIN && split->scopes.count < MAX_OPEN_SCOPES)
    *LIST_ADD(split->scopes) = (struct open_scope){
        event->thread, names_loading(process_name(split->process, event->name)), event->time_ns};
}

void time_take_device_work(struct time_split *split, const struct traced_device_work *work) {
  const struct steps *steps = split->steps;
  if (work->is_call || work->device_index >= TIME_MAX_GPUS || steps->first == steps->end ||
      is_scan_kernel(process_name(split->process, work->name)) ||
      work->start_ns < steps->all.items[steps->first].start_ns ||
      work->start_ns > steps->all.items[steps->end - 1].end_ns)
    return;
  /* Reports come in batches, so only an overlap with the last piece of work is known. */
  uint64_t *until = &split->busy_until[work->device_index],
           end_ns = work->start_ns + work->duration_ns;
  *until = *until > end_ns + 1000000 ? 0 : *until;
  split->busy_ns[work->device_index] += cover(until, work->start_ns, end_ns);
}

void time_finish(struct time_split *split) {
  reach(split, UINT64_MAX);
}

void time_free(struct time_split *split) {
  key_map_free(&split->cost_keys);
  key_map_free(&split->wait_keys);
  free(split->costs.items);
  free(split->waits.items);
  free(split->stretches.items);
  free(split->scopes.items);
}
