/* A kernel that is launched outside any op, such as Triton's, becomes an op of its own. A launch
 * does not say which arguments are written. Those that nothing has written yet must be, and any
 * other may. */
#include "agent/api/device.h"
#include "agent/base/pool.h"
#include "agent/base/recording.h"
#include "agent/tensor/addresses.h"
#include "agent/tensor/storages.h"
#include "agent/tensor/view.h"

#define MAX_TENSORS 128
/* A kernel cannot have written much of a tensor that is far larger than its grid, such as a cache.
 */
#define MOST_BYTES_PER_THREAD 1024
#define ALWAYS_CHECKED_BYTES (1 << 20)

struct agent_kernel_op {
  struct agent_op op;
  uint32_t output_count;
  struct agent_view inputs[MAX_TENSORS], outputs[MAX_TENSORS];
  struct addressed_tensor tensors[MAX_TENSORS];
};

bool agent_wants_kernel(void) {
  const struct agent_host *host = addresses_host;
  return host && settings.scans_all && !agent_op_in_flight() && host->place_kernel(NULL);
}

/* Of several pointers into one storage, the lowest stands for all. */
static uint32_t find_tensors(const struct agent_kernel *kernel, struct addressed_tensor *tensors) {
  uint32_t count = 0;
  for (size_t i = 0; i < kernel->word_count && count < MAX_TENSORS; i++) {
    struct addressed_tensor *found = &tensors[count], *same = tensors;
    if (!addresses_find(kernel->words[i], found) || !view_is_float(&found->view))
      continue;
    while (!same_storage(&same->view.storage, &found->view.storage))
      same++;
    if (same == found)
      count++;
    else if (found->view.offset < same->view.offset)
      *same = *found;
  }
  return count;
}

static void add_operand(struct agent_kernel_op *own, const struct agent_kernel *kernel,
                        const struct addressed_tensor *tensor) {
  struct agent_view view = tensor->view;
  view.shape = tensor->shape;
  view.stream = kernel->stream;
  view.device = DEVICE_CUDA;
  view.device_index = kernel->device_index;
  if (storages_get(&view.storage).flags & STORAGE_UNWRITTEN) {
    own->outputs[own->output_count++] = view;
    return;
  }
  if (view_bytes(&view) <= ALWAYS_CHECKED_BYTES + kernel->threads * MOST_BYTES_PER_THREAD) {
    view.flags =
        AGENT_VIEW_PERHAPS_WRITTEN | (own->op.phase == PHASE_OPTIMIZER ? AGENT_VIEW_UPDATED : 0);
    own->outputs[own->output_count++] = view;
    view.flags = AGENT_VIEW_MUTABLE;
  }
  own->inputs[own->op.input_count++] = view;
}

struct agent_kernel_op *agent_kernel_begins(const struct agent_kernel *kernel) {
  struct agent_kernel_op *own = agent_needs(pool_take(sizeof *own));
  if (!own)
    return NULL;
  uint32_t count = find_tensors(kernel, own->tensors);
  struct agent_op *op = &own->op;
  *op = (struct agent_op){.type = {kernel->name, .traits = AGENT_OP_IS_KERNEL}};
  if (!count || !own->tensors->host->place_kernel(op)) {
    pool_return(own);
    return NULL;
  }
  own->output_count = 0;
  op->inputs = own->inputs;
  op->outputs = own->outputs;
  for (uint32_t i = 0; i < count; i++)
    add_operand(own, kernel, &own->tensors[i]);
  /* Its inputs may not be listed, so nothing says that a bad value was born here. */
  for (uint32_t i = 0; !addresses_are_complete(process_totals->steps) && i < own->output_count; i++)
    own->outputs[i].flags |= AGENT_VIEW_ENTERED;
  addresses_were_used = true;
  agent_op_begin(op);
  return own;
}

void agent_kernel_ends(struct agent_kernel_op *own, bool was_launched) {
  own->op.output_count = was_launched ? own->output_count : 0;
  agent_op_end(&own->op);
  pool_return(own);
}
