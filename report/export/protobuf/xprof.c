/* An XSpace, which XProf and TensorBoard's profile tab read. It is one message, built in memory. */
#include "report/export/export.h"

#include "common/base/log.h"
#include "common/base/memo.h"
#include "common/filter/filter.h"
#include "common/settings/launch.h"
#include "report/base/key_map.h"
#include "report/base/progress.h"
#include "report/cli/cli.h"
#include "report/export/protobuf/viewers.pb-c.h"
#include "report/summary/device_summary.h"
#include "runtime/io/protobuf/messages.h"
#include "symbolize/resolver/demangle.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAX_OPS 500000
#define MAX_SPANS (4 * MAX_OPS)
#define MAX_GPUS 16

enum stat_name {
  STEP_NUMBER = 1,
  IS_ROOT,
  CORRELATION,
  OP,
  KERNEL_DETAILS,
  VENDOR,
  START,
  STOP,
  PRODUCER_TYPE,
  PRODUCER,
  CONSUMER_TYPE,
  CONSUMER,
  STAT_END
};
static const char *const stat_names[] = {"",
                                         "step_num",
                                         "_r",
                                         "correlation_id",
                                         "tf_op",
                                         "kernel_details",
                                         "device_vendor",
                                         "profile_start_time",
                                         "profile_stop_time",
                                         "_pt",
                                         "_p",
                                         "_ct",
                                         "_c"};

typedef LIST(Viewer__Span *) span_list;

struct plane {
  Viewer__Plane message;
  struct key_map line_keys, name_keys;
  LIST(Viewer__Line *) lines;
  LIST(span_list) spans; /* of each line */
  LIST(Viewer__NameEntry *) names;
};

struct launch_facts {
  uint64_t op_id;
  uint32_t grid[3], block[3];
};

struct writer {
  struct process *process;
  struct range times;
  struct plane host, gpus[MAX_GPUS];
  LIST(void *) owned;
  size_t span_count;
  uint32_t main_thread;
  struct key_map launch_keys, op_keys;
  LIST(struct launch_facts) launches;
  LIST(const char *) op_names;
};

static void *keep(struct writer *writer, const void *bytes, size_t size) {
  return *LIST_ADD(writer->owned) = duplicate(bytes, size);
}

#define KEEP(writer, type, name, ...)                                                              \
  ((type *)keep(writer, &(type){MESSAGE(name), __VA_ARGS__}, sizeof(type)))

static char *keep_text(struct writer *writer, const char *text) {
  text = TEXT_OF(text_add_escaped, text);
  return keep(writer, text, strlen(text) + 1);
}

static Viewer__NameEntry *name_entry(struct writer *writer, int64_t id, const char *text) {
  return KEEP(writer, Viewer__NameEntry, viewer__name_entry, id,
              KEEP(writer, Viewer__Name, viewer__name, id, keep_text(writer, text)));
}

static Viewer__Span *add_span(struct writer *writer, struct plane *plane, uint64_t line_id,
                              const char *name, uint64_t start_ns, uint64_t duration_ns) {
  size_t line = key_map_add(&plane->line_keys, line_id, SIZE_MAX);
  size_t id = key_map_add(&plane->name_keys, hash_bytes(name, strlen(name)), SIZE_MAX);
  if (line == plane->lines.count) {
    const char *title = TEXT_OF(
        text_addf, plane == &writer->host ? "thread %" PRIu64 : "Stream #%" PRIu64, line_id);
    *LIST_ADD(plane->lines) = KEEP(writer, Viewer__Line, viewer__line, (int64_t)line_id,
                                   .name = keep_text(writer, title));
  }
  if (id == plane->names.count)
    *LIST_ADD(plane->names) = name_entry(writer, (int64_t)id + 1, name);
  uint64_t offset_ns = start_ns > writer->times.first ? start_ns - writer->times.first : 0;
  span_list *spans = LIST_AT(plane->spans, line);
  writer->span_count++;
  return *LIST_ADD(*spans) =
             KEEP(writer, Viewer__Span, viewer__span, (int64_t)id + 1, (int64_t)(offset_ns * 1000),
                  .duration_ps = (int64_t)(duration_ns * 1000));
}

static Viewer__Stat *integer_stat(struct writer *writer, enum stat_name name, int64_t value) {
  return KEEP(writer, Viewer__Stat, viewer__stat, name, .has_integer = true, .integer = value);
}

static Viewer__Stat *link_stat(struct writer *writer, enum stat_name name, uint64_t step) {
  return KEEP(writer, Viewer__Stat, viewer__stat, name, true, .count = step + 1);
}

static Viewer__Stat *text_stat(struct writer *writer, enum stat_name name, const char *text) {
  return KEEP(writer, Viewer__Stat, viewer__stat, name, .text = keep_text(writer, text));
}

#define SET_STATS(writer, message, ...)                                                            \
  do {                                                                                             \
    Viewer__Stat *stats[] = {__VA_ARGS__};                                                         \
    (message)->n_stats = ARRAY_LENGTH(stats),                                                      \
    (message)->stats = keep(writer, stats, sizeof stats);                                          \
  } while (0)

/* XProf takes "scope/name:Type" for an op, if both parts keep to TensorFlow's characters. */
static void add_plain_name(struct text *text, const char *name, bool is_type) {
  for (const char *at = name; *at; at++) {
    bool is_kept = word_length((char[]){*at, '\0'}) || (!is_type && strchr("./-", *at));
    char letter = (char)(is_type && at == name && *at >= 'a' && *at <= 'z' ? *at - 'a' + 'A' : *at);
    text_addf(text, "%s%c", at == name && (*at == '_' || !is_kept) ? "X" : "",
              is_kept ? letter : '_');
  }
}

static void take_op(const struct traced_op *op, void *context) {
  struct writer *writer = context;
  struct process *process = writer->process;
  if (!range_holds(writer->times, op->start_ns + op->duration_ns) ||
      writer->span_count >= MAX_SPANS)
    return;
  const char *type = process_name(process, op->name);
  struct text name = text_scratch();
  add_plain_name(&name,
                 TEXT_OF(text_add_node_name, process_name(process, op->scope),
                         process_name(process, op->forward_name), type),
                 false);
  text_add(&name, ":");
  add_plain_name(&name, short_op_name(type), true);
  Viewer__Span *span =
      add_span(writer, &writer->host, op->thread, name.data, op->start_ns, op->duration_ns);
  /* XProf counts an op only as part of a step, and finds that by itself only on the same thread. */
  if (op->thread != process->info.pid)
    SET_STATS(writer, span, integer_stat(writer, CONSUMER_TYPE, 0),
              link_stat(writer, CONSUMER, op->step));
  writer->main_thread =
      writer->main_thread && op->thread != process->info.pid ? writer->main_thread : op->thread;
  size_t index =
      process->device_totals.count ? key_map_add(&writer->op_keys, op->id, SIZE_MAX) : KEY_ABSENT;
  if (index != KEY_ABSENT)
    *LIST_AT(writer->op_names, index) = writer->host.names.items[span->name_id - 1]->name->text;
}

static void take_launch(const struct traced_device_work *work, void *context) {
  struct writer *writer = context;
  if (!work->is_call || work->kind > DEVICE_COPY || !range_holds(writer->times, work->start_ns) ||
      writer->span_count >= MAX_SPANS)
    return;
  Viewer__Span *span =
      add_span(writer, &writer->host, work->thread,
               work->kind == DEVICE_COPY ? "cuMemcpy" : "cuLaunchKernel", work->start_ns, 1);
  SET_STATS(writer, span, integer_stat(writer, CORRELATION, work->correlation));
  size_t index = key_map_add(&writer->launch_keys, work->correlation, SIZE_MAX);
  struct launch_facts *facts = LIST_AT(writer->launches, index);
  facts->op_id = work->op_id;
  memcpy(facts->grid, work->grid, sizeof facts->grid);
  memcpy(facts->block, work->block, sizeof facts->block);
}

static void take_kernel(const struct traced_device_work *work, void *context) {
  struct writer *writer = context;
  const char *name = process_name(writer->process, work->name);
  if (work->is_call || work->device_index >= MAX_GPUS ||
      !range_holds(writer->times, work->start_ns) || is_scan_kernel(name) ||
      writer->span_count >= MAX_SPANS)
    return;
  size_t index = key_map_find(&writer->launch_keys, work->correlation);
  struct launch_facts facts =
      index < writer->launches.count ? writer->launches.items[index] : (struct launch_facts){0};
  size_t op = key_map_find(&writer->op_keys, facts.op_id);
  Viewer__Span *span = add_span(writer, &writer->gpus[work->device_index], work->stream,
                                demangle(name), work->start_ns, work->duration_ns);
  const char *details =
      TEXT_OF(text_addf, "grid:%u,%u,%u block:%u,%u,%u", facts.grid[0], facts.grid[1],
              facts.grid[2], facts.block[0], facts.block[1], facts.block[2]);
  SET_STATS(writer, span, integer_stat(writer, CORRELATION, work->correlation),
            text_stat(writer, OP, op < writer->op_names.count ? writer->op_names.items[op] : ""),
            text_stat(writer, KERNEL_DETAILS, details));
  span->n_stats -= work->kind != DEVICE_KERNEL;
}

static void take_step(const struct step_record *step, void *context) {
  struct writer *writer = context;
  if (step->start_ns < writer->times.first ||
      step->start_ns + step->duration_ns > writer->times.last || writer->span_count >= MAX_SPANS)
    return;
  Viewer__Span *span = add_span(writer, &writer->host, writer->main_thread, "train", step->start_ns,
                                step->duration_ns);
  SET_STATS(writer, span, integer_stat(writer, STEP_NUMBER, (int64_t)step->step),
            integer_stat(writer, IS_ROOT, 1), integer_stat(writer, PRODUCER_TYPE, 0),
            link_stat(writer, PRODUCER, step->step));
}

static int compare_spans(const void *left, const void *right) {
  const Viewer__Span *a = *(Viewer__Span *const *)left, *b = *(Viewer__Span *const *)right;
  return a->offset_ps != b->offset_ps ? COMPARE(a->offset_ps, b->offset_ps)
                                      : COMPARE(b->duration_ps, a->duration_ps);
}

static Viewer__Plane *finish_plane(struct writer *writer, struct plane *plane, int64_t id,
                                   const char *name) {
  Viewer__NameEntry *stats[STAT_END - 1];
  for (int stat = 1; stat < STAT_END; stat++)
    stats[stat - 1] = name_entry(writer, stat, stat_names[stat]);
  for (size_t i = 0; i < plane->lines.count; i++) {
    LIST_SORT(plane->spans.items[i], compare_spans);
    plane->lines.items[i]->n_spans = plane->spans.items[i].count;
    plane->lines.items[i]->spans = *LIST_ADD(writer->owned) = plane->spans.items[i].items;
  }
  plane->message = (Viewer__Plane){MESSAGE(viewer__plane),
                                   id,
                                   keep_text(writer, name),
                                   plane->lines.count,
                                   plane->lines.items,
                                   plane->names.count,
                                   plane->names.items,
                                   ARRAY_LENGTH(stats),
                                   .stat_names = keep(writer, stats, sizeof stats)};
  void *lists[] = {plane->lines.items, plane->spans.items, plane->names.items,
                   plane->line_keys.slots, plane->name_keys.slots};
  for (size_t i = 0; i < ARRAY_LENGTH(lists); i++)
    *LIST_ADD(writer->owned) = lists[i];
  return &plane->message;
}

static void write_space(struct writer *writer, FILE *out) {
  struct plane task = {0};
  Viewer__Plane *planes[MAX_GPUS + 2] = {
      finish_plane(writer, &writer->host, 0, "/host:CPU"),
      finish_plane(writer, &task, MAX_GPUS + 1, "Task Environment")};
  Viewer__Space space = {MESSAGE(viewer__space), 2, planes, 1,
                         (char *[]){keep_text(writer, writer->process->info.host)}};
  uint64_t epoch_ns = writer->process->info.start_ns;
  SET_STATS(
      writer, planes[1],
      KEEP(writer, Viewer__Stat, viewer__stat, START, true,
           .count = epoch_ns + writer->times.first),
      KEEP(writer, Viewer__Stat, viewer__stat, STOP, true, .count = epoch_ns + writer->times.last));
  for (int gpu = 0; gpu < MAX_GPUS; gpu++) {
    if (!writer->gpus[gpu].lines.count)
      continue;
    Viewer__Plane *plane = planes[space.n_planes++] = finish_plane(
        writer, &writer->gpus[gpu], gpu + 1, TEXT_OF(text_addf, "/device:GPU:%d", gpu));
    SET_STATS(writer, plane, text_stat(writer, VENDOR, "Nvidia"));
  }
  message_write(out, &space.base);
}

/* XProf's viewers give up long before a message's own limit of 2 GB. */
static void keep_newest_ops(struct writer *writer, const struct op_index *index) {
  uint64_t count = 0;
  for (const struct indexed_chunk *chunk = index->chunks.items + index->chunks.count;
       chunk > index->chunks.items;) {
    if ((--chunk)->times.first > writer->times.last || chunk->times.last <= writer->times.first ||
        (count += chunk->op_count) <= MAX_OPS)
      continue;
    writer->times.first = chunk->times.last;
    log_message(LOG_WARNING, "XProf gets the last %d ops or so; --steps picks others", MAX_OPS);
    return;
  }
}

int export_xprof(const struct export *export, struct process *process, const char *folder) {
  static struct writer writer;
  char session[PATH_MAX], name[NAME_MAX + 1];
  struct text path = TEXT_OVER(session), file_name = text_over(name, sizeof name - 64);
  struct op_index index = {0};
  struct new_file file;
  text_addf(&path, "%s/plugins/profile/%s", folder, export->summary->run->launch);
  text_add_file_name(&file_name, process->info.host);
  file_name.capacity = sizeof name;
  text_addf(&file_name, "_rank%" PRIu32 ".xplane.pb", process->info.rank);
  if (!export_open(&file, session, name))
    return EXIT_BAD_INPUT;
  op_index_update(&index, process->folder);
  writer = (struct writer){process, .times = export_times(export, process)};
  keep_newest_ops(&writer, &index);
  /* A kernel takes its op's name and its launch's grid, so those come first. */
  for (int pass = 0; pass < 1 + (process->device_totals.count > 0); pass++) {
    LIST_EACH (chunk, index.chunks) {
      progress_show("reading the trace", chunk - index.chunks.items, index.chunks.count);
      if (chunk->times.last >= writer.times.first)
        op_index_visit_chunk(
            chunk, (struct event_visitor){pass ? NULL : take_op, .context = &writer,
                                          .device_work = pass ? take_kernel : take_launch});
    }
  }
  process_visit_steps(process, take_step, &writer);
  writer.times.last = index.times.last < writer.times.last ? index.times.last : writer.times.last;
  write_space(&writer, file.stream);
  progress_end();
  LIST_EACH (block, writer.owned) {
    free(*block);
  }
  void *lists[] = {writer.owned.items, writer.launches.items, writer.op_names.items,
                   writer.launch_keys.slots, writer.op_keys.slots};
  for (size_t i = 0; i < ARRAY_LENGTH(lists); i++)
    free(lists[i]);
  op_index_free(&index);
  return export_close(&file) ? EXIT_DONE : EXIT_BAD_INPUT;
}
