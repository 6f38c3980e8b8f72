/* Decides what each event needs scanned. */
#include "agent/late/late.h"

#include "agent/blame/blame.h"
#include "agent/blame/evidence.h"
#include "agent/blame/lineage.h"
#include "agent/late/habits.h"
#include "agent/late/queue.h"
#include "agent/life.h"
#include "agent/locks.h"
#include "agent/scan/view.h"

#include <stdlib.h>

const struct agent_host *_Atomic late_last_host;

static bool is_in_reach(const struct agent_view *view) {
  if (view->device != DEVICE_CUDA || !dtype_info(view->dtype)->size || !view->data)
    return false;
  if (view->rank > MAX_RANK && view_is_float(view))
    agent_unwatched("tensors of more than 16 dimensions", "reshape them to have them checked");
  return view->rank <= MAX_RANK && view_elements(view);
}

static bool share_a_stream(const struct agent_view *a, const struct agent_view *b) {
  return a->stream == b->stream && a->device_index == b->device_index;
}

static bool is_to_be_scanned(const struct agent_view *output) {
  uint32_t unscanned = AGENT_VIEW_ALIAS | AGENT_VIEW_UNWRITTEN | AGENT_VIEW_RECEIVED;
  return (settings.scans_all || output->flags & (AGENT_VIEW_STATE | AGENT_VIEW_RESULT)) &&
         !(output->flags & unscanned) && view_is_float(output) && is_in_reach(output);
}

static struct scan_order *add_order(struct scan_batch *batch, struct agent_view *subject) {
  if (batch->card_count == SCANNER_MAX_CARDS ||
      (batch->order_count && !share_a_stream(subject, batch->orders->subject))) {
    agent_unwatched("some outputs of ops that write to several GPUs, or over 8,192 tensors",
                    "a bad value in one is found at the next op");
    return NULL;
  }
  struct scan_order *order = &batch->orders[batch->order_count++];
  *order = (struct scan_order){.subject = subject};
  batch->card_count++;
  return order;
}

static void add_witness(struct entry *entry, struct scan_order *order, struct agent_view *input) {
  if (order->witness_count < SCANNER_MAX_WITNESSES && entry->batch.card_count < SCANNER_MAX_CARDS &&
      share_a_stream(input, order->subject)) {
    order->witnesses[order->witness_count++] = input;
    entry->batch.card_count++;
  }
}

/* An op on lists has hundreds of tensors, whose groups rise through each list. So the search for an
 * input's order goes on from the last one's. */
static void add_witnesses(struct entry *entry) {
  const struct agent_op *op = &entry->op;
  struct scan_order *orders = entry->batch.orders;
  uint32_t count = entry->batch.order_count, next = 0;
  for (struct agent_view *input = op->inputs; input < op->inputs + op->input_count; input++) {
    if (!is_in_reach(input) ||
        (input->group ? input->flags & AGENT_VIEW_MUTABLE : was_overwritten(op, input)))
      continue;
    for (uint32_t tried = 0; tried < count; tried++) {
      struct scan_order *order = &orders[next];
      next = next + 1 == count ? 0 : next + 1;
      if (!may_explain(op, input, order->subject))
        continue;
      add_witness(entry, order, input);
      if (input->group && order->subject->group)
        break;
    }
  }
}

/* An entry that is not scanned has nothing to add, unless that is because its device has failed. */
static void scan_and_queue(struct entry *entry, bool waits) {
  struct scan_batch *batch = &entry->batch;
  if (batch->order_count && !scanner_open(batch, batch->orders->subject) && !batch->has_failed)
    free(entry);
  else
    queue_add(entry, waits);
}

static bool bears_on_lineage(const struct agent_view *output) {
  return !(output->flags & AGENT_VIEW_ALIAS) &&
         (view_is_float(output) || output->dtype == DTYPE_CARRIER);
}

static bool may_stop_at(const struct agent_view *output) {
  bool is_sink = output->flags & (AGENT_VIEW_STATE | AGENT_VIEW_RESULT);
  return settings.check_mode == CHECK_STRICT || (settings.check_mode == CHECK_STOP && is_sink);
}

enum agent_verdict late_op(const struct agent_op *op) {
  bool matters = false, waits = false;
  late_last_host = op->host;
  for (const struct agent_view *output = op->outputs; output < op->outputs + op->output_count;
       output++)
    matters |= settings.scans_all ? bears_on_lineage(output) : is_to_be_scanned(output);
  struct entry *entry = matters ? entry_of_op(ENTRY_OP, op) : NULL;
  if (!entry)
    return queue_take_verdict();
  for (uint32_t i = 0; i < op->output_count; i++) {
    struct agent_view *output = &entry->op.outputs[i];
    struct scan_order *order = is_to_be_scanned(output) ? add_order(&entry->batch, output) : NULL;
    if (!order)
      continue;
    order->is_elementwise = op->type.traits & AGENT_OP_ELEMENTWISE;
    habits_advise(op, order);
    waits |= may_stop_at(output);
  }
  if (settings.scans_all)
    add_witnesses(entry);
  scan_and_queue(entry, waits);
  return queue_take_verdict();
}

static struct entry *entry_of_view(enum entry_kind kind, const struct agent_op *op,
                                   const struct agent_view *view) {
  struct agent_op reader = *op;
  late_last_host = op->host;
  reader.inputs = (struct agent_view *)view;
  reader.input_count = 1;
  reader.output_count = 0;
  struct entry *entry = is_in_reach(view) ? entry_of_op(kind, &reader) : NULL;
  if (entry) {
    struct scan_order *order = add_order(&entry->batch, entry->op.inputs);
    order->is_thorough = view_elements(view) == 1; /* which gives its value */
  }
  return entry;
}

void late_input(const struct agent_op *op, const struct agent_view *input) {
  struct entry *entry = entry_of_view(ENTRY_INPUT, op, input);
  if (entry)
    scan_and_queue(entry, false);
}

enum agent_verdict late_sink(enum agent_sink_kind kind, const struct agent_op *reader,
                             const struct agent_view *view) {
  struct entry *entry = entry_of_view(ENTRY_SINK, reader, view);
  if (entry) {
    entry->sink = kind;
    scan_and_queue(entry, kind != AGENT_SINK_OUTPUT && settings.check_mode != CHECK_REPORT);
  }
  return queue_take_verdict();
}

void late_step(const struct step_record *record) {
  struct entry *entry = entry_new(ENTRY_STEP);
  if (entry) {
    entry->step = *record;
    queue_add(entry, false);
  }
}

/* Most of these are the CPU's, and must not fill the queue while a GPU is busy. One that is dropped
 * leaves a stain until its id is used again. */
void late_forget(const struct agent_storage *storage) {
  struct agent_storage dead = storage_on_device(*storage);
  if (!late_is_busy()) {
    if (lineage_may_hold(&dead))
      blame_free(&dead);
    return;
  }
  bool has_room = late_queued < QUEUE_MAX_ENTRIES / 2 && !lock_any_held();
  struct entry *entry = has_room ? entry_new(ENTRY_FORGET) : NULL;
  if (entry) {
    entry->forgotten = dead;
    queue_add(entry, false);
  }
}
