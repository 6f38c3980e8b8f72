#include "report/html/timeline.h"

#include "common/base/memo.h"
#include "report/summary/device_summary.h"
#include "symbolize/resolver/demangle.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAX_BARS 40000
#define MAX_STEPS 5
#define MAX_LANES 24
#define MAX_DEPTH 5
#define MAX_TEXT_BYTES 1000000

enum { INK_PLAIN = PHASE_COUNT, INK_BAD };

struct bar {
  uint64_t start_ns, end_ns;
  uint32_t lane, name, detail, ink;
};

static uint32_t text_id(struct timeline *timeline, const char *text) {
  size_t length = strnlen(text, 200);
  size_t id = key_map_add(&timeline->text_keys, hash_bytes(text, length),
                          timeline->text_bytes < MAX_TEXT_BYTES ? SIZE_MAX : 0);
  if (id == timeline->texts.count) {
    *LIST_ADD(timeline->texts) = duplicate_string(TEXT_OF(text_addf, "%.200s", text));
    timeline->text_bytes += length;
  }
  return id == KEY_ABSENT ? 0 : id;
}

/* Returns NULL if it is outside the window, or there is no room. */
static struct bar *add_bar(struct timeline *timeline, const char *lane_name, uint64_t start_ns,
                           uint64_t end_ns) {
  size_t lane = key_map_add(&timeline->lanes, hash_bytes(lane_name, strlen(lane_name)), MAX_LANES);
  if (lane == timeline->lane_names.count)
    *LIST_ADD(timeline->lane_names) = duplicate_string(lane_name);
  if (lane == KEY_ABSENT || timeline->bars.count == MAX_BARS)
    return NULL;
  struct bar *bar = LIST_ADD(timeline->bars);
  *bar = (struct bar){start_ns > timeline->times.first ? start_ns : timeline->times.first, end_ns,
                      lane, .ink = INK_PLAIN};
  return bar;
}

void timeline_start(struct timeline *timeline, struct profile *profile,
                    const struct finding *finding) {
  const struct steps *steps = &profile->steps;
  bool shows_finding = finding && range_holds(profile->index.steps, finding->step);
  uint64_t last_step = shows_finding ? finding->step : profile->index.steps.last, ops = 0;
  size_t end = steps->all.count, first;
  *timeline = (struct timeline){profile, .times = profile->index.times};
  timeline->first_fault = finding ? finding->op_id : UINT64_MAX;
  text_id(timeline, "");
  while (end && steps->all.items[end - 1].step > last_step)
    end--;
  for (first = end; first && end - first < MAX_STEPS &&
                    steps->all.items[first - 1].step >= profile->index.steps.first;
       first--)
    if (first < end &&
        ((ops += steps->all.items[first].ops) > MAX_BARS / 3 || first <= steps->first))
      break;
  if (first == end)
    return;
  timeline->times.first = steps->all.items[first].start_ns;
  /* A run that stopped at its finding has no summary of that step. */
  if (!shows_finding || steps->all.items[end - 1].step == last_step)
    timeline->times.last = steps->all.items[end - 1].end_ns;
  for (const struct timed_step *step = steps->all.items + first;
       step < steps->all.items + end && !steps->is_whole_run; step++)
    add_bar(timeline, "steps", step->start_ns, step->end_ns)->name =
        text_id(timeline, TEXT_OF(text_addf, "step %" PRIu64, step->step));
}

static const char *thread_name(const struct timeline *timeline, uint32_t thread) {
  return thread == timeline->profile->process->info.pid
             ? "main thread"
             : TEXT_OF(text_addf, "thread %" PRIu32, thread);
}

static void end_scope(struct timeline *timeline, const struct timed_event *end) {
  const char *lane_name = thread_name(timeline, end->thread);
  size_t lane = key_map_find(&timeline->lanes, hash_bytes(lane_name, strlen(lane_name)));
  for (size_t i = timeline->open_scopes.count; i-- > 0;) {
    size_t *open = &timeline->open_scopes.items[i];
    if (timeline->bars.items[*open].lane != lane)
      continue;
    timeline->bars.items[*open].end_ns = end->time_ns;
    memmove(open, open + 1, (--timeline->open_scopes.count - i) * sizeof *open);
    return;
  }
}

void timeline_take(struct timeline *timeline, const struct timed_event *event) {
  struct process *process = timeline->profile->process;
  if (event->kind > TIMED_SCOPE_END || !range_holds(timeline->times, event->time_ns))
    return;
  if (event->kind == TIMED_SCOPE_END) {
    end_scope(timeline, event);
    return;
  }
  bool is_op = event->kind == TIMED_OP;
  struct bar *bar = timeline->bars.count == MAX_BARS
                        ? NULL
                        : add_bar(timeline, thread_name(timeline, event->thread),
                                  is_op ? event->start_ns : event->time_ns, event->time_ns);
  if (!bar)
    return;
  bar->name = text_id(timeline, process_name(process, event->name));
  if (!is_op) {
    *LIST_ADD(timeline->open_scopes) = bar - timeline->bars.items;
    return;
  }
  struct op_place place = {event->name, event->forward_name, event->site, event->scope,
                           event->phase};
  bar->detail = text_id(timeline, TEXT_OF(text_add_op_place, process, place));
  bar->ink = event->classes && event->id >= timeline->first_fault ? INK_BAD : event->phase;
}

void timeline_take_device_work(struct timeline *timeline, const struct traced_device_work *work) {
  if (work->is_call || !range_holds(timeline->times, work->start_ns))
    return;
  const char *name = process_name(timeline->profile->process, work->name);
  struct bar *bar = add_bar(
      timeline, TEXT_OF(text_addf, "GPU %" PRIu32 "/%" PRIu64, work->device_index, work->stream),
      work->start_ns, work->start_ns + work->duration_ns);
  if (!bar)
    return;
  bar->name = text_id(timeline, demangle(name));
  bar->ink = is_scan_kernel(name)        ? INK_PLAIN
             : work->kind == DEVICE_COPY ? PHASE_INPUT
                                         : PHASE_FORWARD;
}

static int compare_bars(const void *left, const void *right) {
  const struct bar *a = left, *b = right;
  return a->lane != b->lane           ? COMPARE(a->lane, b->lane)
         : a->start_ns != b->start_ns ? COMPARE(a->start_ns, b->start_ns)
                                      : COMPARE(b->end_ns, a->end_ns);
}

static void write_bars(struct timeline *timeline, struct json *json) {
  uint64_t ends[MAX_DEPTH] = {0};
  LIST_SORT(timeline->bars, compare_bars);
  json_open(json, "events", '[');
  LIST_EACH (bar, timeline->bars) {
    int64_t depth = 0;
    if (bar > timeline->bars.items && bar[-1].lane != bar->lane)
      memset(ends, 0, sizeof ends);
    while (depth < MAX_DEPTH - 1 && ends[depth] > bar->start_ns)
      depth++;
    ends[depth] = bar->end_ns;
    int64_t fields[] = {(int64_t)(bar->start_ns - timeline->times.first),
                        (int64_t)(bar->end_ns - bar->start_ns),
                        bar->lane,
                        depth,
                        bar->name,
                        bar->detail,
                        bar->ink};
    json_integers(json, NULL, fields, ARRAY_LENGTH(fields));
  }
  json_close(json, ']');
}

static void write_and_free(struct json *json, const char *key, char **texts, size_t count) {
  json_open(json, key, '[');
  for (size_t i = 0; i < count; i++) {
    json_string(json, NULL, texts[i]);
    free(texts[i]);
  }
  json_close(json, ']');
  free((void *)texts);
}

void timeline_write(struct timeline *timeline, struct json *json) {
  json_open(json, "timeline", '{');
  write_bars(timeline, json);
  write_and_free(json, "lanes", timeline->lane_names.items, timeline->lane_names.count);
  write_and_free(json, "texts", timeline->texts.items, timeline->texts.count);
  json_close(json, '}');
  key_map_free(&timeline->lanes);
  key_map_free(&timeline->text_keys);
  free(timeline->bars.items);
  free(timeline->open_scopes.items);
}
