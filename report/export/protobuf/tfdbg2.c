/* A dump for TensorBoard's Debugger V2. The ops of all TensorFlow's graphs are shown as one graph,
 * and any other op as an eager execution. */
#include "report/export/export.h"

#include "common/base/memo.h"
#include "report/base/key_map.h"
#include "report/base/progress.h"
#include "report/cli/cli.h"
#include "report/export/protobuf/viewers.pb-c.h"
#include "report/read/node_names.h"
#include "report/read/tensors.h"
#include "runtime/io/protobuf/messages.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { METADATA, SOURCES, FRAMES, EXECUTIONS, GRAPHS, GRAPH_EXECUTIONS, FILE_COUNT };
enum { CURT_HEALTH = 2, FULL_HEALTH = 4, FULL_HEALTH_FIELDS = 11 };

#define SLOTS_PER_OP 4096
#define MAX_SOURCE_LINES 1000000

struct writer {
  struct process *process;
  char host[256];
  struct new_file files[FILE_COUNT];
  struct key_map sources, frames, findings, graph_ops;
  LIST(name_list) stacks; /* frame ids, by site */
};

static char *safe(const char *text) {
  return (char *)TEXT_OF(text_add_escaped, text ? text : "");
}

static void write_event(struct writer *writer, int file, uint64_t time_ns,
                        Viewer__DebugEvent event) {
  event.wall_time = wall_seconds(writer->process, time_ns);
  message_write_record(writer->files[file].stream, &event.base);
}

#define EVENT(field, value) ((Viewer__DebugEvent){MESSAGE(viewer__debug_event), .field = (value)})

/* The whole file if it is here and unchanged, and else the lines that the run saved. */
static name_list read_source(struct process *process, const char *path) {
  name_list lines = {0};
  char *line = NULL;
  size_t capacity = 0;
  FILE *file = process_open_source(process, path);
  while (file && getline(&line, &capacity, file) >= 0) {
    line[strcspn(line, "\r\n")] = '\0';
    *LIST_ADD(lines) = duplicate_string(safe(line));
  }
  free(line);
  if (file) {
    fclose(file);
    return lines;
  }
  LIST_EACH (symbol, process->symbols.all) {
    for (const struct frame *frame = (*symbol)->frames;
         frame < (*symbol)->frames + (*symbol)->count; frame++)
      if (is_set(frame->file) && !strcmp(frame->file, path) && frame->line - 1 < MAX_SOURCE_LINES &&
          !*LIST_AT(lines, frame->line - 1))
        lines.items[frame->line - 1] = duplicate_string(safe(frame->text));
  }
  LIST_EACH (each, lines) {
    *each = *each ? *each : duplicate_string("");
  }
  return lines;
}

static int32_t source_index(struct writer *writer, const char *path) {
  size_t count = writer->sources.count,
         index = key_map_add(&writer->sources, hash_bytes(path, strlen(path)), SIZE_MAX);
  if (index == count) {
    name_list lines = read_source(writer->process, path);
    Viewer__SourceFile source = {MESSAGE(viewer__source_file), safe(path), writer->host,
                                 lines.count, lines.items};
    write_event(writer, SOURCES, 0, EVENT(source_file, &source));
    node_names_free(&lines);
  }
  return (int32_t)index;
}

static name_list frame_ids(struct writer *writer, const struct stack *stack) {
  name_list ids = {0};
  for (const struct frame *frame = stack->frames + stack->count; frame-- > stack->frames;) {
    if (!is_set(frame->file) || (frame->role == FRAME_SYSTEM && frame != stack_source(stack)))
      continue;
    Viewer__FileLine place = {MESSAGE(viewer__file_line), source_index(writer, frame->file),
                              (int32_t)frame->line, safe(frame->function)};
    uint64_t key = hash_combine(hash_bytes(place.function, strlen(place.function)),
                                (uint64_t)place.file << 32 | frame->line);
    size_t count = writer->frames.count, index = key_map_add(&writer->frames, key, SIZE_MAX);
    char *id = *LIST_ADD(ids) = duplicate_string(TEXT_OF(text_addf, "frame-%zu", index));
    if (index == count)
      write_event(writer, FRAMES, 0,
                  EVENT(frame, (&(Viewer__Frame){MESSAGE(viewer__frame), id, &place})));
  }
  return ids;
}

static const name_list *stack_of_site(struct writer *writer, uint32_t site) {
  static struct stack stack;
  site = site < writer->process->sites.count ? site : 0;
  if (!LIST_AT(writer->stacks, site)->count) {
    process_site(writer->process, site, &stack);
    writer->stacks.items[site] = frame_ids(writer, &stack);
  }
  return &writer->stacks.items[site];
}

static int tensorflow_type(enum dtype dtype) {
  static const uint8_t types[DTYPE_COUNT] = {
      [DTYPE_F32] = 1,   [DTYPE_F64] = 2,   [DTYPE_I32] = 3,         [DTYPE_U8] = 4,
      [DTYPE_I16] = 5,   [DTYPE_I8] = 6,    [DTYPE_COMPLEX64] = 8,   [DTYPE_I64] = 9,
      [DTYPE_BOOL] = 10, [DTYPE_BF16] = 14, [DTYPE_COMPLEX128] = 18, [DTYPE_F16] = 19};
  return types[dtype] ? types[dtype] : TF_FLOAT;
}

static bool count_output(struct writer *writer, const struct traced_op *op, uint32_t slot,
                         const struct finding *finding, struct census *census) {
  const struct traced_tensor *output = &op_outputs(op)[slot];
  struct dense dense;
  if (finding && op->output_count == 1 && output->classes && finding->output.facts.counted) {
    *census = finding->output.facts.census;
    return true;
  }
  if (!output->is_dumped ||
      !tensor_read_watched(&dense, writer->process, (struct tensor_key){op->id, slot, false}))
    return false;
  *census = statistics_of(dense.dtype, dense.data, shape_elements(dense.shape, dense.rank)).census;
  free((void *)dense.data);
  return true;
}

struct health {
  Tf__Tensor tensor;
  struct shape_message shape;
  double fields[FULL_HEALTH_FIELDS];
};

/* The trace has counts only for a finding's tensor and for watched ones. */
static bool set_full_health(struct writer *writer, const struct traced_op *op,
                            const struct finding *finding, struct health *healths) {
  for (uint32_t slot = 0; slot < op->output_count; slot++) {
    const struct traced_tensor *output = &op_outputs(op)[slot];
    struct census all;
    if (!count_output(writer, op, slot, finding, &all))
      return false;
    uint64_t positive = all.elements - census_bad(&all) - all.negative - all.zero;
    const double fields[] = {0,
                             -1,
                             tensorflow_type(output->dtype),
                             output->rank,
                             (double)all.elements,
                             (double)all.neg_inf,
                             (double)all.pos_inf,
                             (double)all.nan,
                             (double)all.negative,
                             (double)all.zero,
                             (double)positive};
    memcpy(healths[slot].fields, fields, sizeof fields);
  }
  return true;
}

static void write_graph_op(struct writer *writer, const struct traced_op *op, Viewer__Stack *stack,
                           int32_t mode, Tf__Tensor **healths) {
  static char graph[] = "graph";
  char name[600];
  struct text text = TEXT_OVER(name);
  uint64_t key = hash_combine(hash_combine(op->node + 1, (uint64_t)op->site << 32 | op->scope),
                              (uint64_t)op->name << 32 | op->forward_name);
  size_t count = writer->graph_ops.count, index = key_map_add(&writer->graph_ops, key, SIZE_MAX);
  text_add_escaped(&text, TEXT_OF(text_add_traced_name, writer->process, op));
  if (!op->node)
    text_addf(&text, "_%zu", index);
  if (!count)
    write_event(writer, GRAPHS, 0,
                EVENT(graph, (&(Viewer__Graph){MESSAGE(viewer__graph), graph, graph})));
  Viewer__GraphOp created = {MESSAGE(viewer__graph_op),
                             safe(process_name(writer->process, op->name)),
                             name,
                             graph,
                             (int32_t)op->output_count,
                             stack};
  if (index == count)
    write_event(writer, GRAPHS, 0, EVENT(graph_op, &created));
  for (uint32_t slot = 0; slot < op->output_count; slot++) {
    Viewer__GraphExecution run = {
        MESSAGE(viewer__graph_execution), graph, name, (int32_t)slot, mode, healths[slot]};
    write_event(writer, GRAPH_EXECUTIONS, op->start_ns, EVENT(graph_execution, &run));
  }
}

static void write_op(struct writer *writer, const struct traced_op *op) {
  static int64_t ids[2 * SLOTS_PER_OP];
  static struct health healths[SLOTS_PER_OP];
  static Tf__Tensor *tensors[SLOTS_PER_OP];
  static struct finding decoded;
  size_t found = key_map_find(&writer->findings, op->id);
  const struct finding *finding =
      found != KEY_ABSENT &&
              process_finding(writer->process, writer->process->findings.items[found], &decoded) &&
              decoded.op_id == op->id
          ? &decoded
          : NULL;
  bool is_full = set_full_health(writer, op, finding, healths);
  int64_t length = is_full ? FULL_HEALTH_FIELDS : 2, *output_ids = ids + op->input_count;
  for (uint32_t i = 0; i < op->input_count; i++)
    ids[i] = (int64_t)(op->tensors[i].producer * SLOTS_PER_OP + op->tensors[i].producer_slot);
  for (uint32_t slot = 0; slot < op->output_count; slot++) {
    struct health *health = &healths[slot];
    health->fields[0] = (double)(output_ids[slot] = (int64_t)(op->id * SLOTS_PER_OP + slot));
    health->fields[1] = is_full ? -1 : op_outputs(op)[slot].classes != 0;
    health->tensor =
        (Tf__Tensor){MESSAGE(tf__tensor), TF_DOUBLE, shape_message_set(&health->shape, &length, 1),
                     .n_doubles = length, .doubles = health->fields};
    tensors[slot] = &health->tensor;
  }
  name_list own = finding ? frame_ids(writer, &finding->stack) : (name_list){0};
  const name_list *frames = finding ? &own : stack_of_site(writer, op->site);
  Viewer__Stack stack = {MESSAGE(viewer__stack), writer->host, frames->count, frames->items};
  Viewer__Execution execution = {MESSAGE(viewer__execution),
                                 safe(process_name(writer->process, op->name)),
                                 (int32_t)op->output_count,
                                 op->input_count,
                                 ids,
                                 op->output_count,
                                 output_ids,
                                 is_full ? FULL_HEALTH : CURT_HEALTH,
                                 op->output_count,
                                 tensors,
                                 &stack};
  if (op->is_in_graph)
    write_graph_op(writer, op, &stack, execution.mode, tensors);
  else
    write_event(writer, EXECUTIONS, op->start_ns, EVENT(execution, &execution));
  node_names_free(&own);
}

static void write_ops(struct writer *writer, const struct export *export) {
  static struct finding finding;
  struct op_index index = {0};
  LIST_EACH (record, writer->process->findings) {
    process_finding(writer->process, *record, &finding);
    /* A second finding on one op gets a dummy key, so that map and list keep the same indices. */
    bool is_new = key_map_find(&writer->findings, finding.op_id) == KEY_ABSENT;
    key_map_add(&writer->findings, is_new ? finding.op_id : ~(uint64_t)writer->findings.count,
                SIZE_MAX);
  }
  op_index_update(&index, writer->process->folder);
  struct range ids = export_ids(export, &index);
  struct op_cursor cursor = {&index, .next_id = ids.first};
  for (const struct traced_op *op; (op = op_cursor_peek(&cursor)) && op->id <= ids.last;
       cursor.position++) {
    if (!cursor.position)
      progress_show("writing the ops", op->id - ids.first, ids.last - ids.first);
    write_op(writer, op);
  }
  progress_end();
  op_list_free(&cursor.block);
  op_index_free(&index);
}

int export_tfdbg2(const struct export *export, struct process *process, const char *folder) {
  static const char *const suffixes[FILE_COUNT] = {
      "metadata", "source_files", "stack_frames", "execution", "graphs", "graph_execution_traces"};
  static struct writer writer;
  writer = (struct writer){.process = process};
  COPY_STRING(writer.host, safe(process->info.host));
  /* TensorBoard reads only one dump in a folder, so a fixed name lets a new export replace it.
   */
  int opened = 0;
  while (opened < FILE_COUNT &&
         export_open(&writer.files[opened], folder,
                     TEXT_OF(text_addf, "tfdbg_events.0.tfc.%s", suffixes[opened])))
    opened++;
  bool is_written = opened == FILE_COUNT;
  if (is_written) {
    Viewer__Metadata metadata = {MESSAGE(viewer__metadata), "tfc " TFC_VERSION, "debug.Event:1",
                                 safe(export->summary->run->launch)};
    write_event(&writer, METADATA, 0, EVENT(metadata, &metadata));
    write_ops(&writer, export);
  }
  while (opened--)
    if (is_written)
      is_written = export_close(&writer.files[opened]);
    else
      new_file_abandon(&writer.files[opened]);
  LIST_EACH (stack, writer.stacks) {
    node_names_free(stack);
  }
  free(writer.stacks.items);
  key_map_free(&writer.sources);
  key_map_free(&writer.frames);
  key_map_free(&writer.findings);
  key_map_free(&writer.graph_ops);
  return is_written ? EXIT_DONE : EXIT_BAD_INPUT;
}
