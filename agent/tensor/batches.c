#include "agent/tensor/batches.h"

#include "agent/base/locks.h"
#include "agent/tensor/scan.h"
#include "agent/tensor/storages.h"

#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define TAGS 255
#define MAX_ROWS (1 << 16)

/* Dense, and on the CPU. */
struct kept_tensor {
  struct agent_storage storage;
  struct dense dense;
};

struct tensors {
  struct kept_tensor all[BATCH_MAX_TENSORS];
  uint32_t count;
};

static struct batch {
  _Atomic uint32_t rows;
  uint32_t serial;
  int64_t *indices;
  struct tensors *tensors;
} batches[TAGS + 1]; /* by tag */
static uint32_t batch_count;
static _Atomic uint8_t last_read;
static struct tensors dataset;

static uint8_t tag_of(uint32_t serial) {
  return serial % TAGS + 1;
}

static void keep_tensors(struct tensors *kept, const struct agent_view *views, uint32_t count) {
  kept->count = 0;
  for (const struct agent_view *view = views; view < views + count; view++) {
    if (kept->count == BATCH_MAX_TENSORS || !view->rank || !view_is_readable(view) ||
        !view_is_row_major(view) || !view_elements(view))
      continue;
    struct kept_tensor *tensor = &kept->all[kept->count++];
    *tensor = (struct kept_tensor){view->storage, {view->dtype, view->rank, .data = view->data}};
    memcpy(tensor->dense.shape, view->shape, view->rank * sizeof *view->shape);
  }
}

/* Whether the view's first axis runs once through the blocks of its storage. */
static bool runs_through_rows(const struct agent_view *view, uint32_t rows) {
  if (!view->rank || view->rank > MAX_RANK || !rows || !view->shape[0] || view->shape[0] % rows)
    return false;
  uint64_t bytes = view->strides && view->shape[0] > 1
                       ? (uint64_t)view->strides[0] * view->shape[0] * dtype_info(view->dtype)->size
                       : view_bytes(view);
  return bytes == view->storage.bytes;
}

void batches_add(const struct agent_view *tensors, uint32_t count, uint64_t rows,
                 const int64_t *indices) {
  if (!rows || rows > MAX_ROWS)
    return;
  lock_take(LOCK_BLAME);
  uint8_t tag = tag_of(++batch_count);
  struct batch *batch = &batches[tag];
  free(batch->indices);
  batch->indices = indices ? malloc(rows * sizeof *indices) : NULL;
  if (batch->indices)
    memcpy(batch->indices, indices, rows * sizeof *indices);
  batch->rows = rows;
  batch->serial = batch_count;
  if (batch->tensors || (batch->tensors = malloc(sizeof *batch->tensors)))
    keep_tensors(batch->tensors, tensors, count);
  lock_drop(LOCK_BLAME);
  for (const struct agent_view *view = tensors; view < tensors + count; view++) {
    struct storage_facts facts = storages_get(&view->storage);
    facts.batch = runs_through_rows(view, rows) && view->shape[0] == (int64_t)rows ? tag : 0;
    storages_put(&view->storage, &facts);
  }
}

void agent_dataset(const struct agent_view *tensors, uint32_t count) {
  if (lock_any_held())
    return;
  lock_take(LOCK_BLAME);
  keep_tensors(&dataset, tensors, count);
  lock_drop(LOCK_BLAME);
}

static uint32_t rows_of(uint8_t tag) {
  return atomic_load_explicit(&batches[tag].rows, memory_order_relaxed);
}

/* An input that shows the rows in another way, as x.T or x[3] does, may put them anywhere. */
void batches_follow(const struct agent_op *op) {
  const struct agent_view *tagged = NULL;
  if (op->type.traits & (AGENT_OP_REORDERS | AGENT_OP_SCATTERS) || op->collective.kind)
    return;
  for (const struct agent_view *input = op->inputs; input < op->inputs + op->input_count; input++) {
    if (!input->notes.batch)
      continue;
    if ((tagged && input->notes.batch != tagged->notes.batch) ||
        !runs_through_rows(input, rows_of(input->notes.batch)))
      return;
    tagged = tagged ? tagged : input;
  }
  if (!tagged)
    return;
  uint8_t tag = tagged->notes.batch;
  if (atomic_load_explicit(&last_read, memory_order_relaxed) != tag)
    atomic_store_explicit(&last_read, tag, memory_order_relaxed);
  /* The gradient of a weight may have as many rows as the batch, by chance. */
  if (op->phase >= PHASE_BACKWARD && !(op->type.traits & AGENT_OP_ELEMENTWISE))
    return;
  for (struct agent_view *output = op->outputs; output < op->outputs + op->output_count; output++)
    if (!(output->flags & AGENT_VIEW_ALIAS) && !output->notes.role && output->rank &&
        output->shape[0] == tagged->shape[0] && runs_through_rows(output, rows_of(tag)) &&
        (!(op->type.traits & AGENT_OP_ELEMENTWISE) || output->rank == tagged->rank))
      output->notes.batch = tag;
}

/* ---- Finding the row ---- */

/* Of a view whose values are gone, only a snapshot can be split. */
static bool view_of_row(const struct agent_view *view, uint32_t row, struct agent_view *part,
                        int64_t shape[MAX_RANK]) {
  const struct digest *digest = view->notes.digest;
  if (digest ? !digest->snapshot : !view_is_readable(view))
    return false;
  *part = (struct agent_view){.data = digest ? digest->snapshot : view->data,
                              .shape = shape,
                              .strides = digest ? NULL : view->strides,
                              .rank = view->rank,
                              .dtype = view->dtype};
  memcpy(shape, view->shape, view->rank * sizeof *shape);
  shape[0] /= rows_of(view->notes.batch);
  part->data = (const char *)part->data +
               (digest ? view_bytes(part) : view->storage.bytes / rows_of(view->notes.batch)) * row;
  return true;
}

static struct batch_row batch_of(const struct agent_view *view) {
  bool is_split = view->notes.batch && view_is_float(view) &&
                  runs_through_rows(view, rows_of(view->notes.batch));
  return (struct batch_row){is_split ? batches[view->notes.batch].serial : 0, 0};
}

struct batch_row batches_find_bad_row(const struct agent_view *view) {
  struct batch_row place = batch_of(view);
  int64_t index[MAX_RANK], shape[MAX_RANK];
  struct census all, own;
  struct agent_view part;
  if (!place.batch || !view_is_readable(view) || !scan_find(view, VALUE_NAN | VALUE_INF, index))
    return (struct batch_row){0};
  uint32_t row = index[0] / (view->shape[0] / rows_of(view->notes.batch));
  scan_census(view, &all);
  bool is_alone = census_bad(&all) == 1;
  if (!is_alone && view_of_row(view, row, &part, shape)) {
    scan_census(&part, &own);
    is_alone = census_bad(&own) == census_bad(&all);
  }
  place.row = is_alone ? row + 1 : 0;
  return place;
}

struct batch_row batches_find_large_row(const struct agent_view *view) {
  enum { FACTOR_OF_4 = 2 << 23 }; /* in the bits of a float */
  struct batch_row place = batch_of(view);
  uint32_t most = 0, second = 0, absmax, row = 0;
  int64_t shape[MAX_RANK];
  struct agent_view part;
  for (uint32_t i = 0; place.batch && i < rows_of(view->notes.batch); i++) {
    if (!view_of_row(view, i, &part, shape) || !scan_is_finite(&part, &absmax))
      return place;
    second = absmax > most ? most : absmax > second ? absmax : second;
    row = absmax > most ? i : row;
    most = absmax > most ? absmax : most;
  }
  place.row = place.batch && most > second + FACTOR_OF_4 ? row + 1 : 0;
  return place;
}

/* ---- Naming it ---- */

static const struct batch *batch_at(struct batch_row place) {
  const struct batch *batch = &batches[place.batch ? tag_of(place.batch) : last_read];
  return batch->tensors && (!place.batch || batch->serial == place.batch) ? batch : NULL;
}

static uint64_t row_bytes(const struct kept_tensor *tensor) {
  return dense_bytes(&tensor->dense) / tensor->dense.shape[0];
}

/* Another thread may free the tensor at any time, which makes this fail and not crash. */
static void *copy_of(const struct batch *batch, const struct kept_tensor *tensor, uint64_t start,
                     uint64_t bytes) {
  bool is_alive = storages_get(&tensor->storage).batch == batch - batches;
  struct iovec from = {(char *)tensor->dense.data + start, bytes};
  struct iovec to = {is_alive ? malloc(bytes) : NULL, bytes};
  if (to.iov_base && process_vm_readv(getpid(), &to, 1, &from, 1, 0) == (ssize_t)bytes)
    return to.iov_base;
  free(to.iov_base);
  return NULL;
}

/* Goes by the batch's longest row that the dataset has too. Samples that are alike give none. */
static bool look_up_row(const struct batch *batch, uint32_t row, uint64_t *index) {
  const struct kept_tensor *own = NULL, *source = NULL;
  for (uint32_t i = 0; i < batch->tensors->count * dataset.count; i++) {
    const struct kept_tensor *a = &batch->tensors->all[i / dataset.count];
    const struct kept_tensor *b = &dataset.all[i % dataset.count];
    if (a->dense.dtype == b->dense.dtype && a->dense.shape[0] == batch->rows &&
        row_bytes(a) == row_bytes(b) && (!own || row_bytes(a) > row_bytes(own))) {
      own = a;
      source = b;
    }
  }
  uint64_t bytes = own ? row_bytes(own) : 0, matches = 0;
  void *values = own ? copy_of(batch, own, row * bytes, bytes) : NULL;
  for (int64_t i = 0; values && i < source->dense.shape[0] && matches < 2; i++) {
    if (!memcmp(values, (const char *)source->dense.data + i * bytes, bytes)) {
      *index = i;
      matches++;
    }
  }
  free(values);
  return matches == 1;
}

struct guilty_sample batches_name_sample(struct batch_row place) {
  const struct batch *batch = place.row ? batch_at(place) : NULL;
  struct guilty_sample sample = {.has_row = place.row, .row = place.row ? place.row - 1 : 0};
  if (batch && batch->indices)
    sample.index = batch->indices[sample.row];
  sample.has_index = batch && (batch->indices || look_up_row(batch, sample.row, &sample.index));
  return sample;
}

bool batches_copy_tensor(struct batch_row place, uint32_t index, uint64_t room,
                         struct dense *copy) {
  const struct batch *batch = batch_at(place);
  if (!batch || index >= batch->tensors->count)
    return false;
  const struct kept_tensor *tensor = &batch->tensors->all[index];
  *copy = tensor->dense;
  copy->data = dense_bytes(copy) <= room ? copy_of(batch, tensor, 0, dense_bytes(copy)) : NULL;
  return copy->data;
}
