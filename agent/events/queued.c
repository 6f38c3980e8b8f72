#include "agent/events/queued.h"

#include "agent/base/locks.h"
#include "agent/base/names.h"
#include "agent/base/pool.h"
#include "agent/blame/blame.h"
#include "agent/blame/lineage.h"
#include "agent/device/history.h"
#include "agent/events/judge.h"
#include "agent/explain/findings.h"
#include "agent/tensor/roles.h"
#include "agent/tensor/scan.h"
#include "agent/tensor/storages.h"
#include "agent/tensor/view.h"
#include "agent/trace/window.h"
#include "agent/trace/writer.h"
#include "common/base/memo.h"
#include "symbolize/capture.h"

#include <stdlib.h>
#include <string.h>

static void describe(const struct agent_op *op, struct agent_details *details) {
  const struct agent_details *kept = op->context;
  *details = *kept;
}

static agent_name name_tensor(const struct agent_op *op, const struct agent_view *view) {
  (void)op;
  return view->notes.digest->name;
}

/* Answers with what the real host said when the op was queued. */
static const struct agent_host late_host = {"", .describe = describe, .name_tensor = name_tensor};

static struct queued *allocate(enum queued_kind kind, size_t extra_bytes) {
  struct queued *queued = pool_take(sizeof *queued + extra_bytes);
  if (!queued) {
    agent_blind("some ops on a GPU", "the process ran out of memory");
    return NULL;
  }
  memset(queued, 0, offsetof(struct queued, op));
  atomic_init(&queued->references, 1);
  queued->kind = kind;
  queued->bytes = sizeof *queued + extra_bytes;
  return queued;
}

struct queued *queued_new(enum queued_kind kind) {
  return allocate(kind, 0);
}

void queued_release(struct queued *queued) {
  if (!queued || --queued->references)
    return;
  if (queued->kind == QUEUED_OUTPUTS)
    queued_release(queued->op.scanned_inputs);
  queued_release(queued->original);
  pool_return(queued);
}

#define MOVE(pointer, distance) ((pointer) = (void *)((uintptr_t)(pointer) + (distance)))

static void move_digests(struct agent_view *views, uint32_t count, uintptr_t distance) {
  for (uint32_t i = 0; i < count; i++)
    MOVE(views[i].notes.digest, distance);
}

/* Shapes and scalars stay in the original. */
struct queued *queued_copy_captured(struct queued *original) {
  struct queued *copy = allocate(original->kind, original->bytes - sizeof *copy);
  if (!(original->last_copy = copy))
    return NULL;
  memcpy(&copy->batch, &original->batch, original->bytes - offsetof(struct queued, batch));
  copy->original = original;
  original->references++;
  if (!queued_has_op(copy))
    return copy;
  uintptr_t distance = (uintptr_t)copy - (uintptr_t)original;
  struct agent_op *op = &copy->op;
  op->context = &copy->details;
  if (op->scanned_inputs && (op->scanned_inputs = op->scanned_inputs->last_copy))
    op->scanned_inputs->references++;
  move_digests(MOVE(op->inputs, distance), op->input_count, distance);
  move_digests(MOVE(op->outputs, distance), op->output_count, distance);
  struct scan_order *orders = MOVE(copy->batch.orders, distance);
  for (struct scan_order *order = orders; order < orders + copy->batch.order_count; order++) {
    MOVE(order->subject, distance);
    for (uint32_t i = 0; i < order->operand_count; i++)
      MOVE(order->operands[i], distance);
  }
  return copy;
}

static void *take(char **room, size_t bytes) {
  *room += bytes;
  return *room - bytes;
}

static const void *take_copy(char **room, const void *from, size_t bytes) {
  return from && bytes ? memcpy(take(room, bytes), from, bytes) : NULL;
}

static size_t bytes_for_views(const struct agent_view *views, uint32_t count) {
  size_t bytes = count * (sizeof *views + sizeof(struct digest));
  for (uint32_t i = 0; i < count; i++)
    bytes += 2 * sizeof(int64_t) * views[i].rank;
  return bytes;
}

static struct agent_view *copy_views(char **room, const struct agent_op *op,
                                     const struct agent_view *views, uint32_t count) {
  struct agent_view *copies = take(room, count * sizeof *views);
  for (uint32_t i = 0; i < count; i++) {
    struct agent_view *copy = &copies[i];
    *copy = views[i];
    copy->shape = take_copy(room, copy->shape, copy->rank * sizeof(int64_t));
    copy->strides = take_copy(room, copy->strides, copy->rank * sizeof(int64_t));
    if (device_is_late(copy->device))
      copy->storage = storage_in_queue(copy->storage);
    struct digest *digest = copy->notes.digest = take(room, sizeof *digest);
    digest->name = op->host->name_tensor ? op->host->name_tensor(op, &views[i]) : 0;
    digest->is_examined = false;
    digest->element_count = 0;
    digest->snapshot = NULL;
  }
  return copies;
}

/* The host may change or free an input on the CPU before the op is judged, so it is read now, and a
 * stand-in gets its lineage. What a queued op wrote may not have arrived, so there lineage tells.
 */
static void read_cpu_input(const struct agent_op *op, const struct agent_view *input,
                           struct agent_view *copy, uint32_t number) {
  uint32_t absmax;
  bool is_from_device = input->notes.flags & STORAGE_FROM_DEVICE;
  if (is_from_device)
    copy->storage = storage_in_queue(input->storage);
  else
    copy->storage.id = hash_combine(op->id, number) | 1;
  if (!view_is_float(input) || !view_is_readable(input) || !settings.scans_all ||
      op->type.traits & AGENT_OP_IGNORES_VALUES)
    return;
  bool is_clean =
      (input->notes.knowledge && !input->notes.classes) || scan_is_finite(input, &absmax);
  if (!is_clean || (view_elements(input) == 1 && !is_from_device)) {
    guest_enter();
    scan_digest(input, copy->notes.digest);
    guest_leave();
  }
  if (!is_clean && !is_from_device)
    findings_publish(blame_stand_in(op, input, copy));
}

static bool is_read_at_once(const struct agent_view *view) {
  return view->device == DEVICE_CPU && !device_is_late(DEVICE_CPU) &&
         view->dtype != DTYPE_CONTAINER;
}

static void ask_host(const struct agent_op *op, struct agent_details *details) {
  *details = (struct agent_details){op->site, op->scope, op->note, op->type, false, 0, 0};
  /* A backward op's site is not on the stack. */
  bool unwinds = op->host->native_sites && op->phase != PHASE_BACKWARD && capture_prepare();
  guest_enter();
  if (op->host->describe)
    op->host->describe(op, details);
  if (unwinds)
    details->stack = site_with_callers(details->stack);
  guest_leave();
}

struct queued *queued_copy_op(enum queued_kind kind, const struct agent_op *op) {
  size_t order_bytes =
      (op->output_count ? op->output_count : op->input_count) * sizeof(struct scan_order);
  size_t scalar_bytes = op->scalar_count * sizeof(double);
  struct queued *queued =
      allocate(kind, order_bytes + scalar_bytes + bytes_for_views(op->inputs, op->input_count) +
                         bytes_for_views(op->outputs, op->output_count));
  if (!queued)
    return NULL;
  char *room = (char *)(queued + 1);
  queued->batch.orders = take(&room, order_bytes);
  queued->op = *op;
  queued->op.host = &late_host;
  queued->op.context = &queued->details;
  queued->op.is_late = true;
  queued->op.scanned_inputs = kind == QUEUED_OUTPUTS ? op->scanned_inputs : NULL;
  if (queued->op.scanned_inputs)
    queued->op.scanned_inputs->references++;
  queued->op.scalars = take_copy(&room, op->scalars, scalar_bytes);
  queued->op.inputs = copy_views(&room, op, op->inputs, op->input_count);
  queued->op.outputs = copy_views(&room, op, op->outputs, op->output_count);
  for (uint32_t i = 0; i < op->input_count; i++)
    if (is_read_at_once(&op->inputs[i]) && kind == QUEUED_OUTPUTS)
      read_cpu_input(op, &op->inputs[i], &queued->op.inputs[i], i);

  ask_host(op, &queued->details);
  return queued;
}

static const struct agent_view *scanned_before(const struct agent_op *op, uint32_t input) {
  const struct queued *scans = op->scanned_inputs;
  const struct agent_view *before =
      scans && input < scans->op.input_count ? &scans->op.inputs[input] : NULL;
  return before && before->notes.flags & VIEW_TO_SCAN && before->notes.knowledge ? before : NULL;
}

/* A tensor with as many bad values as before, of the same classes, counts as only read. */
static void settle_perhaps_written(struct agent_op *op, struct agent_view *output) {
  for (uint32_t i = 0; i < op->input_count; i++) {
    struct agent_view *old = &op->inputs[i];
    if (!is_old_value(old, output))
      continue;
    const struct agent_view *before = scanned_before(op, i);
    unsigned classes = before ? before->notes.classes : 0;
    uint64_t count = before ? before->notes.bad_count : blame_known_count(old, &classes);
    if (count != output->notes.bad_count || classes != output->notes.classes) {
      old->notes.digest->is_examined = false;
    } else if (!output->notes.role) {
      output->flags |= AGENT_VIEW_ALIAS;
      output->notes.classes = 0;
    }
  }
}

/* Inputs were examined if an output was not finite, and some were scanned before the op. */
static void note_inputs(struct agent_op *op) {
  for (uint32_t i = 0; i < op->input_count; i++) {
    struct agent_view *input = &op->inputs[i];
    const struct agent_view *before = scanned_before(op, i);
    if (input->notes.digest->is_examined && view_is_float(input)) {
      scan_note_census(input, &input->notes.digest->census);
      input->notes.flags |= VIEW_SCANNED;
    } else if (before) {
      input->notes.knowledge = before->notes.knowledge;
      input->notes.classes = before->notes.classes;
      input->notes.bad_count = before->notes.bad_count;
      input->notes.flags |= VIEW_SCANNED;
    }
  }
}

static enum agent_action judge_op(struct queued *queued) {
  const struct agent_op *op = &queued->op;
  const struct scan_order *orders = queued->batch.orders, *end = orders + queued->batch.order_count;
  for (const struct scan_order *order = orders; order < end; order++)
    history_learn(op, order);
  if (op->type.traits & AGENT_OP_SELECTS && lineage_may_hold_input(op))
    history_learn_of_bad_input(op);
  enum agent_action action = judge_outputs(op);
  for (const struct scan_order *order = orders; order < end && window_has_step(op->step); order++)
    if (order->subject->notes.knowledge)
      write_late_result(op->id, order->subject - op->outputs, order->subject);
  return action;
}

static enum agent_action judge_measured(struct queued *queued) {
  struct agent_op *op = &queued->op;
  for (uint32_t i = 0; op->type.traits & AGENT_OP_IS_KERNEL && i < op->output_count; i++)
    if (op->outputs[i].flags & AGENT_VIEW_PERHAPS_WRITTEN)
      settle_perhaps_written(op, &op->outputs[i]);
  note_inputs(op);
  /* A kernel that asserts on a NaN takes the device down, which is all that the program sees. */
  if (queued->batch.has_failed)
    return findings_publish(blame_refusal(op));
  if (queued->kind == QUEUED_OUTPUTS)
    return judge_op(queued);
  if (queued->kind == QUEUED_SINK)
    return judge_sink(queued->sink, op, op->inputs);
  if (queued->kind == QUEUED_LOSS_SCALE)
    return judge_loss_scale(op, op->inputs);
  for (uint32_t i = 0; queued->kind == QUEUED_INPUTS && i < queued->batch.order_count; i++)
    judge_input(op, queued->batch.orders[i].subject);
  return AGENT_GO_ON;
}

enum agent_action queued_judge(struct queued *queued) {
  if (queued->kind == QUEUED_STEP)
    judge_step(&queued->step);
  if (queued->kind == QUEUED_FORGET)
    blame_forget(&queued->forgotten);
  if (!queued_has_op(queued))
    return AGENT_GO_ON;
  const struct backend *backend = queued->batch.backend;
  if (backend)
    backend->read(&queued->batch);
  enum agent_action action = judge_measured(queued);
  if (backend)
    backend->release(&queued->batch);
  const struct agent_op *op = &queued->op;
  for (const struct agent_view *input = op->inputs; input < op->inputs + op->input_count; input++)
    if (queued->kind == QUEUED_OUTPUTS && is_read_at_once(input) &&
        !(input->notes.flags & STORAGE_FROM_DEVICE))
      blame_forget(&input->storage); /* a stand-in */
  return action;
}
