#include "hooks/tensorflow/runtime/batches.h"

#include "hooks/tensorflow/abi/tensors.h"

#include <string.h>

#define MAX_TENSORS 8
/* A GPU's findings come some steps late, so more are held until the agent has caught up. */
#define LEAST_BATCHES_HELD 2
#define MOST_BATCHES_HELD 32
#define MOST_BYTES_HELD (64 << 20)
#define DATASETS_HELD 2 /* for training and for validation */

/* Holding a buffer keeps its values as they are, for a finding. */
struct held {
  struct agent_view views[MAX_TENSORS];
  int64_t shapes[MAX_TENSORS][MAX_RANK];
  uint32_t count;
  uint64_t bytes;
};

static struct held batches[MOST_BATCHES_HELD], datasets[DATASETS_HELD];
static uint64_t oldest_batch, batch_count, batch_bytes, dataset_count;
/* Whoever finds it taken goes without, which at worst leaves a sample unnamed. */
static atomic_flag is_busy = ATOMIC_FLAG_INIT;

static struct tf_buffer *buffer_of(const struct agent_view *view) {
  return (struct tf_buffer *)view->storage.id;
}

static void let_go(struct held *held) {
  while (held->count) {
    const struct agent_view *view = &held->views[--held->count];
    if (buffer_of(view)->references == 1)
      agent_forget(&view->storage);
    tf_buffer_release(buffer_of(view));
  }
  held->bytes = 0;
}

static void hold(struct held *held, const struct agent_view *views, uint32_t count) {
  let_go(held);
  for (const struct agent_view *view = views; view < views + count && held->count < MAX_TENSORS;
       view++) {
    if (!view->rank || !view->data || !dtype_info(view->dtype)->size || view->device != DEVICE_CPU)
      continue;
    struct agent_view *copy = &held->views[held->count];
    *copy = *view;
    copy->shape =
        memcpy(held->shapes[held->count++], view->shape, view->rank * sizeof *view->shape);
    held->bytes += view->storage.bytes;
    tf_buffer_hold(buffer_of(view));
  }
}

static void show_datasets(void) {
  struct agent_view views[DATASETS_HELD * MAX_TENSORS];
  uint32_t count = 0;
  for (const struct held *held = datasets; held < datasets + DATASETS_HELD; held++)
    for (uint32_t i = 0; i < held->count; i++)
      views[count++] = held->views[i];
  agent_dataset(views, count);
}

static void take_dataset(const struct run *run) {
  for (uint32_t i = 0; i < run->op.input_count; i++)
    for (const struct held *held = datasets; held < datasets + DATASETS_HELD; held++)
      if (held->count && held->views->storage.id == run->op.inputs[i].storage.id)
        return;
  agent_dataset(NULL, 0);
  hold(&datasets[dataset_count++ % DATASETS_HELD], run->op.inputs, run->op.input_count);
  show_datasets();
}

static void make_room_for_batch(void) {
  uint64_t most = agent_is_behind() ? MOST_BATCHES_HELD : LEAST_BATCHES_HELD;
  while (batch_count - oldest_batch >=
         (batch_bytes > MOST_BYTES_HELD ? LEAST_BATCHES_HELD : most)) {
    struct held *oldest = &batches[oldest_batch++ % MOST_BATCHES_HELD];
    batch_bytes -= oldest->bytes;
    let_go(oldest);
  }
}

static void take_batch(const struct run *run) {
  make_room_for_batch();
  struct held *held = &batches[batch_count++ % MOST_BATCHES_HELD];
  hold(held, run->op.outputs, run->op.output_count);
  batch_bytes += held->bytes;
  if (held->count)
    agent_batch(held->views, held->count, held->views->shape[0], NULL);
}

void batches_note_run(const struct run *run) {
  const struct kernel *kernel = run->kernel;
  bool is_outside = !kernel->function || !kernel->function->pipeline;
  bool is_batch = is_outside && (kernel->role == ROLE_NEXT_ELEMENT ||
                                 (kernel->role == ROLE_UNWRAP_OPTIONAL && run->pipeline));
  bool is_dataset = is_outside && kernel->role == ROLE_DATASET &&
                    op_kind_is(kernel->kind, "TensorSliceDataset TensorDataset");
  if (!(is_batch || is_dataset) || kernel->scratch_mode || atomic_flag_test_and_set(&is_busy))
    return;
  if (is_batch)
    take_batch(run);
  else
    take_dataset(run);
  atomic_flag_clear(&is_busy);
}

void batches_tidy(void) {
  if (atomic_flag_test_and_set(&is_busy))
    return;
  for (struct held *held = datasets; held < datasets + DATASETS_HELD; held++) {
    if (!held->count || buffer_of(held->views)->references > 1)
      continue;
    agent_dataset(NULL, 0);
    let_go(held);
    show_datasets();
  }
  atomic_flag_clear(&is_busy);
}
