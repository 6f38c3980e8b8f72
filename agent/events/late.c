#include "agent/events/late.h"

#include "agent/base/locks.h"
#include "agent/base/recording.h"
#include "agent/blame/blame.h"
#include "agent/blame/lineage.h"
#include "agent/device/backend.h"
#include "agent/device/history.h"
#include "agent/events/backlog.h"
#include "agent/events/captures.h"
#include "agent/events/queue.h"
#include "agent/events/queued.h"
#include "agent/tensor/roles.h"
#include "agent/tensor/storages.h"
#include "agent/tensor/view.h"

const struct agent_host *_Atomic late_last_host;

static bool is_in_reach(const struct agent_view *view) {
  return device_is_late(view->device) && dtype_info(view->dtype)->size && view->data &&
         view->rank <= MAX_RANK && view_elements(view);
}

static const struct agent_view *late_view_of(const struct agent_op *op) {
  for (uint32_t i = 0; i < op->output_count + op->input_count; i++) {
    const struct agent_view *view =
        i < op->output_count ? &op->outputs[i] : &op->inputs[i - op->output_count];
    if (device_is_late(view->device) && view->dtype != DTYPE_CONTAINER)
      return view;
  }
  return NULL;
}

static bool share_a_stream(const struct agent_view *a, const struct agent_view *b) {
  return a->stream == b->stream && a->device_index == b->device_index;
}

static struct scan_order *add_order(struct scan_batch *batch, struct agent_view *subject) {
  if (batch->slot_count == BATCH_MAX_SLOTS ||
      (batch->order_count && !share_a_stream(subject, batch->orders->subject))) {
    agent_unwatched("some outputs of ops that write to several GPUs, or over 8,192 tensors",
                    "a bad value in one is found at the next op");
    return NULL;
  }
  struct scan_order *order = &batch->orders[batch->order_count++];
  *order = (struct scan_order){.subject = subject};
  batch->slot_count++;
  return order;
}

static void add_operand(struct queued *queued, struct scan_order *order, struct agent_view *input) {
  if (order->operand_count < BATCH_MAX_OPERANDS && queued->batch.slot_count < BATCH_MAX_SLOTS &&
      share_a_stream(input, order->subject)) {
    order->operands[order->operand_count++] = input;
    queued->batch.slot_count++;
  }
}

/* An op on lists has hundreds of tensors, whose groups rise through each list. So the search for an
 * input's order goes on from the last one's. */
static void add_operands(struct queued *queued) {
  const struct agent_op *op = &queued->op;
  struct scan_order *orders = queued->batch.orders;
  uint32_t count = queued->batch.order_count, next = 0;
  for (struct agent_view *input = op->inputs; input < op->inputs + op->input_count; input++) {
    bool is_lost = input->group ? input->flags & AGENT_VIEW_MUTABLE : was_overwritten(op, input);
    if (!is_in_reach(input) || (is_lost && !(op->type.traits & AGENT_OP_IS_KERNEL)) ||
        reads_few_of(op, input))
      continue;
    for (uint32_t tried = 0; tried < count; tried++) {
      struct scan_order *order = &orders[next];
      next = next + 1 == count ? 0 : next + 1;
      if (!may_explain(op, input, order->subject) || is_old_value(input, order->subject))
        continue;
      add_operand(queued, order, input);
      if (input->group && order->subject->group)
        break;
    }
  }
}

/* Orders a scan of each view that the plan has picked. */
static void add_orders(struct queued *queued, struct agent_view *views, uint32_t count) {
  for (struct agent_view *view = views; view < views + count; view++)
    if (view->notes.flags & VIEW_TO_SCAN && is_in_reach(view))
      add_order(&queued->batch, view);
}

/* An event that cannot be scanned has nothing to add, unless that is because its device has failed.
 * One with no scans is opened too, if its stream may be in a capture. */
static bool scan_and_queue(struct queued *queued, const struct agent_op *op, bool waits,
                           bool may_be_held) {
  struct scan_batch *batch = &queued->batch;
  const struct agent_view *view = batch->order_count ? batch->orders->subject
                                  : live_captures    ? late_view_of(op)
                                                     : NULL;
  const struct backend *backend = view ? backend_of(view) : NULL;
  if (backend && backend->open(batch, view)) {
    batch->backend = batch->order_count ? backend : NULL;
  } else if (backend && !batch->has_failed) {
    queued_release(queued);
    return false;
  }
  if (batch->capture) {
    captures_add(queued, op->host);
    return false;
  }
  batch->may_be_held &= may_be_held && !waits;
  return queue_add(queued, waits);
}

static struct queued *copy_op(enum queued_kind kind, const struct agent_op *op) {
  if (late_last_host != op->host)
    late_last_host = op->host;
  return queued_copy_op(kind, op);
}

void late_inputs(struct agent_op *op) {
  struct queued *queued = copy_op(QUEUED_INPUTS, op);
  if (!queued)
    return;
  add_orders(queued, queued->op.inputs, op->input_count);
  queued->references++;
  op->scanned_inputs = queued;
  scan_and_queue(queued, op, false, false);
}

static bool bears_on_lineage(const struct agent_op *op) {
  for (const struct agent_view *output = op->outputs; output < op->outputs + op->output_count;
       output++) {
    bool may_hold_values = view_is_float(output) || output->dtype == DTYPE_CONTAINER;
    if (settings.scans_all ? may_hold_values && !(output->flags & AGENT_VIEW_ALIAS)
                           : output->notes.flags & VIEW_TO_SCAN)
      return true;
  }
  return settings.scans_all &&
         (op->collective.kind || op->type.traits & (AGENT_OP_USES_VALUES | AGENT_OP_STARTS_PASS));
}

static bool may_stop_at(const struct agent_view *output) {
  return settings.check_mode == CHECK_STRICT ||
         (settings.check_mode == CHECK_STOP && output_is_sink(output));
}

static bool stay_in_place(const struct agent_op *op, const struct agent_view *views,
                          uint32_t count) {
  for (const struct agent_view *view = views; view < views + count; view++)
    if (device_is_late(view->device) && view->data &&
        (output_is_sink(view) || !op->host->owns_memory(view)))
      return false;
  return true;
}

static bool may_be_held(const struct agent_op *op) {
  return op->host->owns_memory && !settings.watches &&
         stay_in_place(op, op->outputs, op->output_count) &&
         stay_in_place(op, op->inputs, op->input_count);
}

/* A launch has no way to stop its host, so that is left to the next op. */
static enum agent_action action_for(const struct agent_op *op) {
  return op->type.traits & AGENT_OP_IS_KERNEL ? AGENT_GO_ON : queue_take_action();
}

enum agent_action late_outputs(const struct agent_op *op) {
  struct queued *queued = bears_on_lineage(op) ? copy_op(QUEUED_OUTPUTS, op) : NULL;
  if (!queued)
    return action_for(op);
  bool waits = settings.check_mode == CHECK_STOP && op->type.traits & AGENT_OP_DECIDES;
  add_orders(queued, queued->op.outputs, op->output_count);
  for (uint32_t i = 0; i < queued->batch.order_count; i++) {
    struct scan_order *order = &queued->batch.orders[i];
    order->is_elementwise = op->type.traits & AGENT_OP_ELEMENTWISE;
    history_advise(op, order);
    waits |= may_stop_at(order->subject);
  }
  if (settings.scans_all && captures_have_room_for_operands())
    add_operands(queued);
  scan_and_queue(queued, op, waits, may_be_held(op));
  return action_for(op);
}

bool late_probe_outputs(const struct agent_op *op, uint8_t *classes) {
  struct agent_op bare = *op;
  bare.input_count = 0;
  struct queued *queued = copy_op(QUEUED_PROBE, &bare);
  if (!queued)
    return false;
  add_orders(queued, queued->op.outputs, op->output_count);
  queued->references++;
  bool is_answered = scan_and_queue(queued, op, true, false);
  for (uint32_t i = 0; is_answered && i < op->output_count; i++) {
    const struct agent_view_notes *found = &queued->op.outputs[i].notes;
    struct agent_view_notes *notes = &op->outputs[i].notes;
    if (classes)
      classes[i] = found->classes;
    if (found->classes || !found->knowledge)
      continue;
    notes->knowledge = found->knowledge;
    notes->absmax = found->absmax;
    notes->flags &= ~VIEW_TO_SCAN;
  }
  queued_release(queued);
  return is_answered;
}

static enum agent_action queue_reader(enum queued_kind kind, enum agent_sink_kind sink,
                                      struct agent_op reader, const struct agent_view *view) {
  reader.inputs = (struct agent_view *)view;
  reader.input_count = 1;
  reader.output_count = 0;
  struct queued *queued = is_in_reach(view) ? copy_op(kind, &reader) : NULL;
  if (queued) {
    queued->sink = sink;
    /* A thorough scan of one element gives its value. */
    add_order(&queued->batch, queued->op.inputs)->is_thorough = view_elements(view) == 1;
    scan_and_queue(queued, &reader,
                   sink == AGENT_SINK_FAILED || settings.check_mode != CHECK_REPORT, false);
  }
  return queue_take_action();
}

enum agent_action late_sink(enum agent_sink_kind kind, const struct agent_op *reader,
                            const struct agent_view *view) {
  return queue_reader(QUEUED_SINK, kind, *reader, view);
}

enum agent_action late_loss_scale(const struct agent_op *reader, const struct agent_view *scale) {
  return queue_reader(QUEUED_LOSS_SCALE, AGENT_SINK_STATE, *reader, scale);
}

void late_step(const struct step_record *record) {
  struct queued *queued = queued_new(QUEUED_STEP);
  if (queued) {
    queued->step = *record;
    backlog_flush();
    queue_add(queued, false);
  }
}

/* Most of these are the CPU's, and must not fill the queue while a GPU is busy. One that is dropped
 * leaves a taint until its id is used again. */
void late_forget(const struct agent_storage *storage) {
  struct agent_storage dead = storage_in_queue(*storage);
  backlog_flush_storage(storage);
  if (!queue_is_busy()) {
    blame_forget(&dead);
    return;
  }
  bool has_room = queue_length < QUEUE_MAX_LENGTH / 2 && !lock_any_held();
  struct queued *queued = has_room ? queued_new(QUEUED_FORGET) : NULL;
  if (queued) {
    queued->forgotten = dead;
    queue_add(queued, false);
  }
}
