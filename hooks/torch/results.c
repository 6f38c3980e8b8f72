#include "hooks/torch/known_code.h"
#include "hooks/torch/operands.h"
#include "hooks/torch/tensors.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

static struct agent_view *add_output(struct call *call, const struct tensor *tensor,
                                     uint32_t group) {
  struct agent_view *view = APPEND(call->outputs);
  bool first_sight = false;
  if (!view || !tensor_read(tensor, tensor_form(tensor), view)) {
    call->outputs.count -= view != NULL;
    return NULL;
  }
  struct known_storage known = view_identify(view, &first_sight);
  if (call->place.fused && (first_sight || call->info->role == ROLE_RECEIVES)) {
    known.is_from_region = call->info->role != ROLE_RECEIVES;
    torch_storage_update(view_storage(view), known);
  }
  view->group = group;
  view->flags = first_sight ? AGENT_VIEW_FRESH : 0;
  return view;
}

static const struct agent_view *input_sharing(const struct call *call,
                                              const struct agent_view *output) {
  for (size_t i = 0; i < call->inputs.count; i++)
    if (call->inputs.items[i].storage.id == output->storage.id)
      return &call->inputs.items[i];
  return NULL;
}

static bool is_in_memory(const struct agent_view *view) {
  enum { PAGE_BYTES = 4096 };
  unsigned char is_resident = 1;
  int saved_errno = errno;
  mincore((void *)(((uintptr_t)view->data - view->offset + view->storage.bytes / 2) & -PAGE_BYTES),
          1, &is_resident);
  errno = saved_errno;
  return is_resident & 1;
}

static bool has_overlapping_elements(const struct agent_view *view) {
  uint64_t bytes = dtype_info(view->dtype)->size;
  for (uint32_t axis = 0; axis < view->rank; axis++)
    bytes *= view->strides && !view->strides[axis] ? 1 : view->shape[axis];
  return bytes > 2 * view->storage.bytes + (1U << 20);
}

/* Scanning data as it comes in gives the row of a bad value. That is skipped for a file that is
 * only mapped, for sliding windows, and for a large array that comes in again for each batch. */
static bool is_worth_scanning(const struct call *call, const struct agent_view *view) {
  static AGENT_THREAD_LOCAL const void *recent[4];
  if (has_overlapping_elements(view))
    return false;
  if (view->device != DEVICE_CPU || torch_storage_owns_memory(view_storage(view)))
    return true;
  /* torch.load(mmap=True) borrows a slice of the file for each tensor. */
  if (call->info->role == ROLE_SETS_STORAGE && known_code_is_running(KNOWN_CODE_LOAD_FILE))
    return false;
  if (view->storage.bytes <= (16U << 20))
    return true;
  for (size_t i = 0; i < ARRAY_LENGTH(recent); i++)
    if (recent[i] == view->data)
      return false;
  memmove(recent + 1, recent, sizeof recent - sizeof *recent);
  recent[0] = view->data;
  return view->storage.bytes <= (1U << 30) && is_in_memory(view);
}

/* torch.tensor(-math.inf) is a constant, where an array is data. */
static uint32_t flags_on_entry(const struct call *call, const struct agent_view *view) {
  if (!view->rank)
    return AGENT_VIEW_ENTERED | AGENT_VIEW_MEANT;

  return AGENT_VIEW_ENTERED | (is_worth_scanning(call, view) ? 0 : AGENT_VIEW_UNWRITTEN);
}

static uint32_t flags_of_returned(const struct call *call, const struct agent_view *view) {
  const struct agent_view *shared =
      view->flags & AGENT_VIEW_FRESH ? NULL : input_sharing(call, view);
  switch (call->info->role) {
  case ROLE_ALLOCATES:
    return AGENT_VIEW_UNWRITTEN;
  case ROLE_BRINGS_IN:
    return AGENT_VIEW_FRESH | flags_on_entry(call, view);
  case ROLE_RECEIVES:
    return AGENT_VIEW_RECEIVED;
  case ROLE_REINTERPRETS:
    if (shared && !view_is_float(shared) && view_is_float(view))
      return flags_on_entry(call, view);
    break;
  default:
    break;
  }
  return shared ? AGENT_VIEW_ALIAS : 0;
}

static uint32_t flags_of_written(const struct call *call, const struct written_tensor *written,
                                 const struct agent_view *view) {
  switch (call->info->role) {
  case ROLE_RESIZES:
    return view->storage.bytes > written->bytes_before ? AGENT_VIEW_UNWRITTEN : AGENT_VIEW_ALIAS;
  case ROLE_SETS_STORAGE:
    return call->inputs.count ? AGENT_VIEW_ALIAS : flags_on_entry(call, view);
  case ROLE_RECEIVES:
    return AGENT_VIEW_RECEIVED;
  default:
    return written->is_update || written->is_statistic ? AGENT_VIEW_UPDATED : 0;
  }
}

static bool was_written(const struct call *call, const struct tensor *tensor) {
  for (size_t i = 0; i < call->written.count; i++)
    if (call->written.items[i].tensor == tensor)
      return true;
  return false;
}

void operands_read_results(struct call *call, struct values results) {
  struct agent_view *view;
  for (const struct value *result = results.begin; result < results.end; result++) {
    struct values items = items_of(result);
    bool paired = call->info->pairs_lists && result->tag == layout.list_tag;
    for (const struct value *item = items.begin; item < items.end; item++)
      if (item->tag == layout.tensor_tag && !was_written(call, item->tensor) &&
          (view = add_output(call, item->tensor, paired ? (uint32_t)(item - items.begin) + 1 : 0)))
        view->flags |= flags_of_returned(call, view);
  }
  for (size_t i = 0; i < call->written.count; i++) {
    const struct written_tensor *written = &call->written.items[i];
    if (!(view = add_output(call, written->tensor, written->group)))
      continue;
    if (view->storage.bytes != written->bytes_before && !(view->flags & AGENT_VIEW_FRESH) &&
        call->info->role != ROLE_SETS_STORAGE && call->info->role != ROLE_REPLACES_DATA)
      agent_resize(&view->storage, written->bytes_before, view->device, view->device_index);
    view->flags |= flags_of_written(call, written, view);
    if (written->is_statistic)
      view->role = AGENT_ROLE_BUFFER;
    else if (call->info->role == ROLE_UPDATES_SCALE && view_is_float(view))
      view->role = AGENT_ROLE_LOSS_SCALE;
  }
  call->op.outputs = call->outputs.items;
  call->op.output_count = (uint32_t)call->outputs.count;
}
