#include "agent/late/entry.h"

#include "agent/blame/blame.h"
#include "agent/life.h"
#include "agent/locks.h"
#include "agent/names.h"
#include "agent/scan/scan.h"
#include "agent/scan/view.h"
#include "agent/storages.h"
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

static struct entry *allocate(enum entry_kind kind, size_t extra_bytes) {
  guest_enter();
  struct entry *entry = malloc(sizeof *entry + extra_bytes);
  guest_leave();
  if (entry)
    *entry = (struct entry){.kind = kind};
  else
    agent_unwatched("some ops on a GPU", "the process ran out of memory");
  return entry;
}

struct entry *entry_new(enum entry_kind kind) {
  return allocate(kind, 0);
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
    if (copy->device == DEVICE_CUDA)
      copy->storage = storage_on_device(copy->storage);
    struct digest *digest = copy->notes.digest = take(room, sizeof *digest);
    digest->name = op->host->name_tensor ? op->host->name_tensor(op, &views[i]) : 0;
    digest->is_examined = false;
    digest->element_count = 0;
    digest->snapshot = NULL;
  }
  return copies;
}

/* The host may change or free an input on the CPU before the op is judged, so it is read now. */
static void stand_in_for(const struct agent_op *op, const struct agent_view *input,
                         struct agent_view *copy, uint32_t number) {
  uint32_t absmax;
  copy->storage.id = hash_combine(op->id, number) | 1;
  if (!view_is_float(input) || !view_is_readable(input) || !settings.scans_all ||
      op->type.traits & AGENT_OP_IGNORES_VALUES)
    return;
  bool is_clean =
      (input->notes.knowledge && !input->notes.classes) || scan_is_finite(input, &absmax);
  if (!is_clean || view_elements(input) == 1) {
    guest_enter();
    scan_digest(input, copy->notes.digest);
    guest_leave();
  }
  if (!is_clean)
    blame_stand_in(op, input, copy);
}

static void ask_host(const struct agent_op *op, struct agent_details *details) {
  *details = (struct agent_details){op->site, op->scope, 0, op->type};
  /* A backward op's site is not on the stack. */
  bool unwinds = op->host->native_sites && op->phase != PHASE_BACKWARD && capture_prepare();
  guest_enter();
  if (op->host->describe)
    op->host->describe(op, details);
  if (unwinds)
    details->stack = site_with_callers(details->stack);
  guest_leave();
}

struct entry *entry_of_op(enum entry_kind kind, const struct agent_op *op) {
  size_t order_bytes = (op->output_count ? op->output_count : 1) * sizeof(struct scan_order);
  size_t scalar_bytes = op->scalar_count * sizeof(double);
  struct entry *entry =
      allocate(kind, order_bytes + scalar_bytes + bytes_for_views(op->inputs, op->input_count) +
                         bytes_for_views(op->outputs, op->output_count));
  if (!entry)
    return NULL;
  char *room = (char *)(entry + 1);
  entry->batch.orders = take(&room, order_bytes);
  entry->op = *op;
  entry->op.host = &late_host;
  entry->op.context = &entry->details;
  entry->op.is_late = true;
  entry->op.scalars = take_copy(&room, op->scalars, scalar_bytes);
  entry->op.inputs = copy_views(&room, op, op->inputs, op->input_count);
  entry->op.outputs = copy_views(&room, op, op->outputs, op->output_count);
  for (uint32_t i = 0; i < op->input_count; i++)
    if (op->inputs[i].device == DEVICE_CPU && op->inputs[i].dtype != DTYPE_CARRIER)
      stand_in_for(op, &op->inputs[i], &entry->op.inputs[i], i);
  ask_host(op, &entry->details);
  return entry;
}
