/* Chrome's JSON trace format, with every process on one clock. */
#include "report/export/export.h"

#include "report/base/key_map.h"
#include "report/base/progress.h"
#include "report/cli/cli.h"
#include "report/formats/json.h"
#include "report/read/tensors.h"
#include "symbolize/resolver/demangle.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Pids repeat across machines, so tracks are numbered anew. */
#define TRACKS_PER_PROCESS 64
#define STEPS_THREAD 0
#define RECENT_SLICES 64
#define MAX_THREADS 100000
#define MAX_TENSORS_SHOWN 6

struct thread {
  uint32_t open_scopes, slice_count;
  struct range slices[RECENT_SLICES]; /* the latest that no other holds */
};

struct writer {
  struct json json;
  struct process *process;
  uint64_t pid, offset_ns;
  struct range times;
  struct key_map thread_keys, streams;
  LIST(struct thread) threads;
};

static void add_time(struct writer *writer, const char *key, uint64_t ns) {
  fprintf(writer->json.out, ",\"%s\":%" PRIu64 ".%03u", key, ns / 1000, (unsigned)(ns % 1000));
}

static void open_event(struct writer *writer, const char *phase, const char *name, uint64_t pid,
                       uint64_t tid, uint64_t time_ns) {
  json_open(&writer->json, NULL, '{');
  json_string(&writer->json, "ph", phase);
  json_string(&writer->json, "name", name);
  json_count(&writer->json, "pid", pid);
  json_count(&writer->json, "tid", tid);
  add_time(writer, "ts", writer->offset_ns + time_ns);
}

static void close_event(struct writer *writer) {
  json_close(&writer->json, '}');
  fputc('\n', writer->json.out);
}

static void name_track(struct writer *writer, const char *kind, uint64_t pid, uint64_t tid,
                       const char *name) {
  open_event(writer, "M", kind, pid, tid, 0);
  json_open(&writer->json, "args", '{');
  json_string(&writer->json, "name", name);
  json_close(&writer->json, '}');
  close_event(writer);
}

static struct thread *thread_of(struct writer *writer, uint32_t id) {
  size_t index = key_map_add(&writer->thread_keys, id, MAX_THREADS);
  if (index == writer->threads.count) {
    (void)LIST_ADD(writer->threads);
    name_track(writer, "thread_name", writer->pid, id,
               id == writer->process->info.pid ? "main thread"
                                               : TEXT_OF(text_addf, "thread %" PRIu32, id));
  }
  return &writer->threads.items[index == KEY_ABSENT ? 0 : index];
}

/* Slices on one track must nest. An op that began on another thread may only partly overlap. */
static bool nests(struct thread *thread, struct range slice) {
  uint32_t count = thread->slice_count;
  while (count && thread->slice_count - count < RECENT_SLICES &&
         thread->slices[(count - 1) % RECENT_SLICES].first >= slice.first)
    count--;
  if (count && thread->slices[(count - 1) % RECENT_SLICES].last > slice.first)
    return false;
  thread->slices[count % RECENT_SLICES] = slice;
  thread->slice_count = count + 1;
  return true;
}

static void add_op_arguments(struct writer *writer, const struct traced_op *op) {
  struct json *json = &writer->json;
  json_string(json, "cat", phase_name(op->phase));
  json_open(json, "args", '{');
  json_count(json, "id", op->id);
  json_count(json, "step", op->step);
  json_string(json, "source",
              TEXT_OF(text_add_place, process_source(writer->process, op->site), NULL));
  if (op->scope)
    json_string(json, "scope", process_name(writer->process, op->scope));
  if (op->forward_name)
    json_string(json, "backward of", process_name(writer->process, op->forward_name));
  struct text outputs = text_scratch();
  for (uint32_t i = 0; i < op->output_count && i < MAX_TENSORS_SHOWN; i++) {
    text_add(&outputs, i ? "; " : "");
    text_add_tensor_type(&outputs, &op_outputs(op)[i]);
    text_add(&outputs, op_outputs(op)[i].knowledge ? " " : "");
    text_add_health(&outputs, &op_outputs(op)[i]);
  }
  json_string(json, "outputs", outputs.data);
  json_close(json, '}');
}

static void write_op(const struct traced_op *op, void *context) {
  struct writer *writer = context;
  struct range slice = {op->start_ns, op->start_ns + op->duration_ns};
  if (!range_holds(writer->times, slice.last))
    return;
  bool is_slice = nests(thread_of(writer, op->thread), slice);
  for (int end = 0; end < 2 - is_slice; end++) {
    open_event(writer,
               is_slice ? "X"
               : end    ? "e"
                        : "b",
               process_name(writer->process, op->name), writer->pid, op->thread,
               end ? slice.last : slice.first);
    if (is_slice)
      add_time(writer, "dur", op->duration_ns);
    else
      json_string(&writer->json, "id",
                  TEXT_OF(text_addf, "%" PRIu64 ".%" PRIu64, writer->pid, op->id));
    add_op_arguments(writer, op);
    close_event(writer);
  }
}

static void write_scope(const struct traced_scope *scope, void *context) {
  struct writer *writer = context;
  struct thread *thread = thread_of(writer, scope->thread);
  if (scope->begins ? !range_holds(writer->times, scope->time_ns) : !thread->open_scopes)
    return;
  thread->open_scopes += scope->begins ? 1 : -1;
  open_event(writer, scope->begins ? "B" : "E", process_name(writer->process, scope->name),
             writer->pid, scope->thread, scope->time_ns);
  json_string(&writer->json, "cat", "scope");
  close_event(writer);
}

static void write_arrow_end(struct writer *writer, const struct traced_device_work *work,
                            uint64_t pid, uint64_t tid) {
  open_event(writer, work->is_call ? "s" : "f", "launch", pid, tid, work->start_ns);
  json_string(&writer->json, "cat", "launch");
  json_count(&writer->json, "id", writer->pid << 32 | work->correlation);
  if (!work->is_call)
    json_string(&writer->json, "bp", "e");
  close_event(writer);
}

static void write_device_work(const struct traced_device_work *work, void *context) {
  static const char *const kinds[] = {"kernel", "graph", "copy", "allocation", "release"};
  struct writer *writer = context;
  if (!range_holds(writer->times, work->start_ns))
    return;
  uint64_t pid =
      writer->pid + (work->is_call ? 0 : 1 + work->device_index % (TRACKS_PER_PROCESS - 1));
  uint64_t tid = work->is_call ? work->thread : work->stream + 1;
  size_t stream_count = writer->streams.count;
  if (!work->is_call &&
      key_map_add(&writer->streams, pid << 32 | tid, MAX_THREADS) == stream_count) {
    name_track(writer, "process_name", pid, 0,
               TEXT_OF(text_addf, "rank %" PRIu32 ": GPU %" PRIu32, writer->process->info.rank,
                       work->device_index));
    name_track(writer, "thread_name", pid, tid,
               TEXT_OF(text_addf, "stream %" PRIu64, work->stream));
  }
  const char *name = demangle(process_name(writer->process, work->name));
  open_event(writer, "X",
             work->is_call ? TEXT_OF(text_addf, "%s: %.200s", kinds[work->kind], name) : name, pid,
             tid, work->start_ns);
  add_time(writer, "dur", work->is_call ? 1 : work->duration_ns);
  json_string(&writer->json, "cat", work->is_call ? "driver" : kinds[work->kind]);
  close_event(writer);
  if (work->correlation)
    write_arrow_end(writer, work, pid, tid);
}

static void write_step(const struct step_record *step, void *context) {
  struct writer *writer = context;
  uint64_t end_ns = step->start_ns + step->duration_ns;
  if (step->start_ns < writer->times.first || end_ns > writer->times.last)
    return;
  open_event(writer, "X", TEXT_OF(text_addf, "step %" PRIu64, step->step), writer->pid,
             STEPS_THREAD, step->start_ns);
  add_time(writer, "dur", step->duration_ns);
  json_string(&writer->json, "cat", "step");
  close_event(writer);
  if (!step->has_loss || !isfinite(step->loss))
    return;
  open_event(writer, "C", "loss", writer->pid, STEPS_THREAD, end_ns);
  json_open(&writer->json, "args", '{');
  json_number(&writer->json, "loss", step->loss);
  json_close(&writer->json, '}');
  close_event(writer);
}

static void write_findings(struct writer *writer, const struct summary *summary) {
  LIST_EACH (listed, summary->findings) {
    const struct finding *finding = &(*listed)->finding;
    if ((*listed)->process != writer->process)
      continue;
    open_event(writer, "I", TEXT_OF(text_add_headline, finding), writer->pid, STEPS_THREAD,
               finding->time_ns);
    json_string(&writer->json, "cat", "finding");
    json_string(&writer->json, "s", "p");
    close_event(writer);
  }
}

static void write_process(struct writer *writer, const struct export *export) {
  struct op_index index = {0};
  name_track(writer, "process_name", writer->pid, 0,
             TEXT_OF(text_add_process_title, writer->process));
  name_track(writer, "thread_name", writer->pid, STEPS_THREAD, "steps");
  process_visit_steps(writer->process, write_step, writer);
  write_findings(writer, export->summary);
  op_index_update(&index, writer->process->folder);
  LIST_EACH (chunk, index.chunks) {
    progress_show("writing the trace", chunk - index.chunks.items, index.chunks.count);
    if (chunk->times.last >= writer->times.first && !ferror(writer->json.out))
      op_index_visit_chunk(chunk, (struct event_visitor){write_op, .context = writer,
                                                         .device_work = write_device_work,
                                                         .scope = write_scope});
  }
  op_index_free(&index);
  key_map_free(&writer->thread_keys);
  key_map_free(&writer->streams);
  free(writer->threads.items);
}

int export_perfetto(const struct export *export) {
  const struct run *run = export->summary->run;
  struct new_file file;
  if (!export_open(&file, NULL, export->path))
    return EXIT_BAD_INPUT;
  struct json json = {file.stream, .is_compact = true};
  struct range starts = RANGE_EMPTY;
  LIST_EACH (process, run->processes) {
    range_include(&starts, process->info.start_ns);
  }
  json_open(&json, NULL, '{');
  json_open(&json, "traceEvents", '[');
  LIST_EACH (process, run->processes) {
    if (!export_takes(export, process))
      continue;
    struct writer writer = {
        json, process, 1 + (process - run->processes.items) * TRACKS_PER_PROCESS,
        process->info.start_ns - starts.first, .times = export_times(export, process)};
    write_process(&writer, export);
    json = writer.json;
  }
  json_close(&json, ']');
  json_close(&json, '}');
  progress_end();
  return export_close(&file) ? EXIT_DONE : EXIT_BAD_INPUT;
}
