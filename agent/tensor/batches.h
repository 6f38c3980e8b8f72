/* Follows the rows of a batch through the ops, to say which sample a value belongs to. A storage
 * carries the tag of a batch while it is made of equal blocks, one from each sample in order. */
#ifndef AGENT_TENSOR_BATCHES_H
#define AGENT_TENSOR_BATCHES_H

#include "agent/api/events.h"
#include "common/trace/finding.h"
#include "common/values/npy.h"

#define BATCH_MAX_TENSORS 8

/* A place in a batch. All zeros if nothing is known. */
struct batch_row {
  uint32_t batch; /* its serial number */
  uint32_t row;   /* plus 1, or 0 if it is not one row */
};

/* Takes LOCK_BLAME. */
void batches_add(const struct agent_view *tensors, uint32_t count, uint64_t rows,
                 const int64_t *indices);
/* Tags the outputs of an op that has read a tagged input. Takes no lock. */
void batches_follow(const struct agent_op *op);

/* The rest need LOCK_BLAME. These two give the one row that holds all of the view's non-finite
 * values, and the one whose magnitude is far above that of the others. */
struct batch_row batches_find_bad_row(const struct agent_view *view);
struct batch_row batches_find_large_row(const struct agent_view *view);
struct guilty_sample batches_name_sample(struct batch_row place);
/* Copies tensor `index` of the batch, if it still exists and fits in `room`. With no batch it takes
 * the latest that an op has read. The caller frees the data. */
bool batches_copy_tensor(struct batch_row place, uint32_t index, uint64_t room, struct dense *copy);

#endif
