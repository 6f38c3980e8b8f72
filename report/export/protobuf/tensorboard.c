/* Scalars and histograms for each step, the graph of one step, and the findings as text. */
#include "report/export/export.h"

#include "common/base/memo.h"
#include "report/base/key_map.h"
#include "report/base/progress.h"
#include "report/cli/cli.h"
#include "report/read/node_names.h"
#include "report/read/tensors.h"
#include "runtime/io/event_file.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_OPS_OF_A_STEP 100000
/* TensorBoard keeps a thousand steps of a tag, so more steps' ops would not show. */
#define MAX_DETAILED_STEPS 1000

struct writer {
  const struct export *export;
  struct process *process;
  FILE *file;
  struct op_index index;
};

static const char *safe(const char *text) {
  return TEXT_OF(text_add_escaped, text);
}

static void write_step(const struct step_record *step, void *context) {
  struct writer *writer = context;
  struct event_target target = {writer->file,
                                wall_seconds(writer->process, step->start_ns + step->duration_ns),
                                (int64_t)step->step};
  if (!range_holds(writer->export->steps, step->step))
    return;
  progress_show("writing the steps", step->step, writer->process->totals.steps);
  if (step->has_loss)
    event_write_scalar(target, "loss", step->loss);
  event_write_scalar(target, "time/step_ms", (double)step->duration_ns / 1e6);
  for (int phase = 0; phase < PHASE_COUNT; phase++)
    event_write_scalar(target, TEXT_OF(text_addf, "time/%s_ops_ms", phase_name(phase)),
                       (double)step->phase_ns[phase] / 1e6);
  event_write_scalar(target, "ops/count", (double)step->ops);
  event_write_scalar(target, "ops/non_finite_outputs", (double)step->bad_outputs);
}

static double dense_at(const void *numbers, size_t position) {
  const struct dense *dense = numbers;
  return dtype_read(dense->dtype,
                    (const char *)dense->data + position * dtype_number_size(dense->dtype));
}

static void write_histogram(struct event_target target, const char *tag,
                            const struct dense *dense) {
  event_write_histogram(target, tag, dense, dense_bytes(dense) / dtype_number_size(dense->dtype),
                        dense_at);
}

static void write_watched(struct writer *writer, struct event_target target,
                          const struct op_list *list) {
  name_list names = {0};
  LIST_EACH (op, list->ops) {
    for (uint32_t i = 0; i < op->input_count + op->output_count; i++) {
      bool is_input = i < op->input_count;
      struct tensor_key key = {op->id, is_input ? i : i - op->input_count, is_input};
      struct dense dense;
      if (!op->tensors[i].is_dumped || !tensor_read_watched(&dense, writer->process, key))
        continue;
      names = names.count ? names : node_names_make(list, writer->process);
      write_histogram(target,
                      safe(is_input ? process_name(writer->process, op->tensors[i].label)
                                    : TEXT_OF(text_addf, "%s:%" PRIu32,
                                              names.items[op - list->ops.items], key.slot)),
                      &dense);
      free((void *)dense.data);
    }
  }
  node_names_free(&names);
}

struct layer {
  const struct traced_op *op;
  double absmax;
};

static void write_magnitudes(struct writer *writer, struct event_target target,
                             const struct op_list *list) {
  struct key_map keys = {0};
  LIST(struct layer) layers = {0};
  LIST(double) logs[PHASE_COUNT] = {0};
  LIST_EACH (op, list->ops) {
    for (const struct traced_tensor *output = op_outputs(op);
         output < op_outputs(op) + op->output_count; output++) {
      if (output->knowledge != KNOWN_MEASURED)
        continue;
      size_t index = key_map_add(&keys, hash_combine(op->phase + 1, op->scope), SIZE_MAX);
      struct layer *layer = LIST_AT(layers, index);
      double absmax = output->classes & VALUE_NAN ? NAN : output->absmax; /* an Inf may be a mask */
      *layer = (struct layer){op, isnan(layer->absmax) || layer->absmax > absmax ? layer->absmax
                                                                                 : absmax};
      *LIST_ADD(logs[op->phase]) = log10(absmax);
    }
  }
  LIST_EACH (layer, layers) {
    const char *scope =
        layer->op->scope ? process_name(writer->process, layer->op->scope) : "(no scope)";
    event_write_scalar(
        target, safe(TEXT_OF(text_addf, "absmax_%s/%s", phase_name(layer->op->phase), scope)),
        layer->absmax);
  }
  for (int phase = 0; phase < PHASE_COUNT; phase++) {
    struct dense dense = {DTYPE_F64, 1, {(int64_t)logs[phase].count}, logs[phase].items};
    if (logs[phase].count)
      write_histogram(target, TEXT_OF(text_addf, "log10_absmax/%s", phase_name(phase)), &dense);
    free(logs[phase].items);
  }
  key_map_free(&keys);
  free(layers.items);
}

/* Loads the first traced step at or after `*step`. Returns false if there is none. */
static bool load_step(struct writer *writer, uint64_t *step, struct op_list *list) {
  struct range ids = op_index_find_step(&writer->index, step);
  if (ids.first > ids.last || *step > writer->export->steps.last)
    return false;
  ids.last = ids.last - ids.first >= MAX_OPS_OF_A_STEP ? ids.first + MAX_OPS_OF_A_STEP : ids.last;
  op_list_load(list, &writer->index, ids);
  return list->ops.count;
}

static void write_graph(struct writer *writer, struct event_target target,
                        const struct op_list *list) {
  name_list names = node_names_make(list, writer->process), owned = {0};
  struct graph_node *nodes = allocate(list->ops.count * sizeof *nodes);
  /* TensorBoard would read what follows a colon as an output's number. */
  for (size_t i = 0; i < list->ops.count; i++) {
    char *escaped = *LIST_ADD(owned) = duplicate_string(safe(names.items[i]));
    for (char *colon; (colon = strchr(escaped, ':'));)
      *colon = '.';
  }
  for (size_t i = 0; i < list->ops.count; i++) {
    const struct traced_op *op = &list->ops.items[i];
    char **inputs = allocate(op->input_count * sizeof *inputs),
         *type = duplicate_string(safe(process_name(writer->process, op->name)));
    nodes[i] = (struct graph_node){owned.items[i],
                                   type,
                                   (const char *const *)inputs,
                                   0,
                                   op->output_count ? op_outputs(op)->shape : NULL,
                                   op->output_count ? op_outputs(op)->rank : 0};
    *LIST_ADD(owned) = type, *LIST_ADD(owned) = (char *)inputs;
    for (const struct traced_tensor *input = op->tensors; input < op_outputs(op); input++) {
      const struct traced_op *producer = op_list_find(list, input->producer);
      if (!producer)
        continue;
      const char *name = owned.items[producer - list->ops.items];
      char *edge = duplicate_string(
          input->producer_slot ? TEXT_OF(text_addf, "%s:%" PRIu32, name, input->producer_slot)
                               : name);
      inputs[nodes[i].input_count++] = *LIST_ADD(owned) = edge;
    }
  }
  event_write_graph(target, nodes, list->ops.count);
  free(nodes);
  node_names_free(&names);
  node_names_free(&owned);
}

static void write_ops(struct writer *writer) {
  struct range steps = writer->export->steps, traced = writer->index.steps;
  steps.first = traced.first > steps.first ? traced.first : steps.first;
  steps.last = traced.last < steps.last ? traced.last : steps.last;
  uint64_t stride = (steps.last - steps.first) / MAX_DETAILED_STEPS + 1, count = 0;
  struct op_list list = {0};
  for (uint64_t step = steps.first; step <= steps.last && load_step(writer, &step, &list);
       step += stride) {
    struct event_target target = {
        writer->file, wall_seconds(writer->process, list.ops.items->start_ns), (int64_t)step};
    progress_show("writing the magnitudes", step - steps.first, steps.last - steps.first);
    write_magnitudes(writer, target, &list);
    write_watched(writer, target, &list);
    /* Step 0 has the program's set-up in it, and the last may be what follows the training. */
    if (count++ == (!steps.first && steps.last > 1 && steps.last >= stride))
      write_graph(writer, target, &list);
    if (step > UINT64_MAX - stride)
      break;
  }
  op_list_free(&list);
}

/* Indented, so that Markdown leaves it as it is. */
static void write_findings(struct writer *writer) {
  static char plain[FINDING_MAX_TEXT], indented[2 * FINDING_MAX_TEXT];
  LIST_EACH (listed, writer->export->summary->findings) {
    const struct finding *finding = &(*listed)->finding;
    struct text text = TEXT_OVER(plain), out = TEXT_OVER(indented);
    if ((*listed)->process != writer->process)
      continue;
    text_add_finding(&text, finding,
                     &(struct finding_style){.directory = writer->process->info.directory});
    for (char *rest = plain, *line; (line = strsep(&rest, "\n"));)
      text_addf(&out, "    %s\n", line);
    event_write_text((struct event_target){writer->file,
                                           wall_seconds(writer->process, finding->time_ns),
                                           (int64_t)finding->step},
                     TEXT_OF(text_addf, "findings/%" PRIu32, finding->number), indented);
  }
}

int export_tensorboard(const struct export *export, struct process *process, const char *folder) {
  struct new_file file;
  if (!export_open(&file, folder,
                   TEXT_OF(text_addf, "events.out.tfevents.%" PRIu64 ".tfc.%" PRIu64,
                           process->info.start_ns / 1000000000, process->info.pid)))
    return EXIT_BAD_INPUT;
  struct writer writer = {export, process, .file = file.stream};
  event_write_version((struct event_target){file.stream, wall_seconds(process, 0), 0});
  process_visit_steps(process, write_step, &writer);
  op_index_update(&writer.index, process->folder);
  write_ops(&writer);
  write_findings(&writer);
  op_index_free(&writer.index);
  progress_end();
  return export_close(&file) ? EXIT_DONE : EXIT_BAD_INPUT;
}
