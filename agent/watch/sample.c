#include "agent/watch/sample.h"

#include "agent/base/locks.h"
#include "agent/base/names.h"
#include "agent/base/recording.h"
#include "agent/device/backend.h"
#include "agent/explain/helper.h"
#include "agent/tensor/roles.h"
#include "agent/tensor/scan.h"
#include "agent/tensor/view.h"
#include "common/base/memo.h"

#include <stdlib.h>
#include <string.h>

bool sample_is_possible(const struct agent_view *view) {
  return view->device != DEVICE_OTHER && view->rank <= MAX_RANK && dtype_info(view->dtype)->size &&
         (view->data || !view_elements(view));
}

void sample_start(struct sample *sample, const struct agent_op *op, const struct agent_view *view,
                  bool is_input) {
  *sample = (struct sample){
      .view = view,
      .key = {op->id, view - (is_input ? op->inputs : op->outputs), is_input},
      .label = name_of_tensor(op, view),
      .site = is_input ? view->notes.producer_site : op->site,
      .dense = {.dtype = view->dtype, .rank = view->rank},
  };
  for (uint32_t axis = 0; axis < view->rank; axis++)
    sample->dense.shape[axis] = view->shape[axis];
  const char *op_name = agent_text_of(is_input ? view->notes.producer_name : op->type.name);
  struct text name = TEXT_OVER(sample->name);
  if (!is_input && op->node)
    text_add(&name, agent_text_of(op->node));
  else if (!is_input)
    text_add_node_name(&name, agent_text_of(op->scope), agent_text_of(op->forward.name), op_name);
  float absmax;
  memcpy(&absmax, &view->notes.absmax, sizeof absmax);
  sample->subject = (struct filter_subject){
      .name = sample->name,
      .label = agent_text_of(sample->label),
      .op = op_name,
      .scope = agent_text_of(op->scope),
      .phase = op->phase,
      .step = op->step,
      .dtype = view->dtype,
      .device = view->device,
      .rank = view->rank,
      .shape = sample->dense.shape,
      .knowledge = view->notes.knowledge,
      .classes = view->notes.knowledge ? view->notes.classes : 0,
      .absmax = absmax,
      .data_dtype = view->dtype,
  };
}

void sample_end(struct sample *sample) {
  free(sample->copy);
}

static void *copy_densely(const struct agent_view *view, uint64_t bytes) {
  void *copy = malloc(bytes + 1);
  if (copy)
    scan_copy(view, copy);
  return copy;
}

static void *copy_from_device(const struct agent_view *view, uint64_t bytes) {
  struct span span = view_span(view);
  uint64_t before = view->offset - span.start;
  char *memory = malloc(span.end - span.start + 1);
  if (!memory || !backend_of(view)->fetch(view, (const char *)view->data - before, memory,
                                          span.end - span.start)) {
    free(memory);
    return NULL;
  }
  if (view_is_row_major(view))
    return memory;
  struct agent_view on_host = *view;
  on_host.data = memory + before;
  void *copy = copy_densely(&on_host, bytes);
  free(memory);
  return copy;
}

bool sample_read(struct sample *sample) {
  const struct agent_view *view = sample->view;
  if (sample->was_read)
    return sample->dense.data;
  sample->was_read = true;
  uint64_t bytes = dense_bytes(&sample->dense);
  if (!bytes)
    sample->dense.data = "";
  else if (device_is_late(view->device))
    sample->dense.data = sample->copy = copy_from_device(view, bytes);
  else if (view_is_row_major(view))
    sample->dense.data = view->data;
  else
    sample->dense.data = sample->copy = copy_densely(view, bytes);
  if (!sample->dense.data)
    agent_unwatched("the values of some tensors that a filter or a watch needs",
                    "there was no memory to copy them, or their GPU could not be read");
  sample->subject.data = sample->dense.data;
  return sample->dense.data;
}

bool sample_measure(struct sample *sample) {
  if (sample->subject.statistics || !sample_read(sample))
    return sample->subject.statistics;
  sample->statistics =
      statistics_of(sample->dense.dtype, sample->dense.data, view_elements(sample->view));
  sample->subject.statistics = &sample->statistics;
  return true;
}

struct source {
  agent_name file, function;
  uint32_t line;
};

/* The agent knows only the address of native code, so it asks the tfc command. */
static struct source look_up_source(agent_site site) {
  static struct finding request;
  lock_take(LOCK_FINDINGS);
  site_stack(site, &request.stack);
  if (request.stack.count && is_set(request.stack.frames[0].module))
    helper_resolve(&request);
  const struct frame *frame = stack_source(&request.stack);
  struct source source = {0};
  if (frame)
    source =
        (struct source){agent_name_of(frame->file), agent_name_of(frame->function), frame->line};
  lock_drop(LOCK_FINDINGS);
  return source;
}

static void add_source(struct sample *sample) {
  static struct memo names, lines;
  uint64_t line = memo_find(&lines, sample->site + 1);
  if (!line) {
    struct source source = look_up_source(sample->site);
    memo_put(&names, sample->site + 1, (uint64_t)source.file << 32 | source.function);
    memo_put(&lines, sample->site + 1, line = (uint64_t)source.line + 1);
  }
  uint64_t both = memo_find(&names, sample->site + 1);
  sample->subject.file = agent_text_of(both >> 32);
  sample->subject.function = agent_text_of((uint32_t)both);
  sample->subject.line = line - 1;
}

bool sample_passes(struct sample *sample, const struct filter *filter) {
  if (!sample->subject.file && filter_reads_source(filter))
    add_source(sample);
  enum truth truth = filter_test(filter, &sample->subject);
  if (truth == TRUTH_UNKNOWN && sample_measure(sample))
    truth = filter_test(filter, &sample->subject);
  return truth == TRUTH_YES;
}
