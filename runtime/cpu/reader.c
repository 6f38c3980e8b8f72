#include "runtime/cpu/reader.h"

#include "runtime/cpu/blas_threads.h"

#include <string.h>

reader reader_open(const tfc_operand *operand, const tfc_operand *broadcast_to) {
  reader from = {.data = operand->data,
                 .element_size = (int64_t)dtype_size(operand->dtype),
                 .rank = 1,
                 .axes = {{.size = 1, .stride = 1}}};
  for (int back = 1; back <= broadcast_to->rank; back++) {
    int64_t size = broadcast_to->shape[broadcast_to->rank - back];
    if (size == 1)
      continue;
    int axis = operand->rank - back, last = from.rank - 1;
    int64_t stride = axis < 0 || operand->shape[axis] == 1 ? 0 : operand->strides[axis];
    if (from.axes[last].size == 1) {
      from.axes[last].size = size;
      from.axes[last].stride = stride;
    } else if (stride == from.axes[last].size * from.axes[last].stride) {
      from.axes[last].size *= size;
    } else {
      from.axes[from.rank].size = size;
      from.axes[from.rank++].stride = stride;
    }
  }
  return from;
}

INLINED int64_t left_in_run(const reader *from) {
  return from->axes[0].size - from->axes[0].index;
}

/* Steps over `count` elements of the current run, and returns the first of them. */
INLINED const void *take(reader *from, int64_t count) {
  const void *first = from->data + from->offset * from->element_size;
  for (int axis = 0; axis < from->rank; axis++, count = 1) {
    from->offset += count * from->axes[axis].stride;
    if ((from->axes[axis].index += count) < from->axes[axis].size)
      break;
    from->offset -= from->axes[axis].size * from->axes[axis].stride;
    from->axes[axis].index = 0;
  }
  return first;
}

INLINED void gather(char *restrict to, const char *restrict from, int64_t count, int64_t stride,
                    int64_t size) {
  for (int64_t i = 0; i < count; i++)
    memcpy(to + i * size, from + i * stride * size, size);
}

VECTORISED static void copy_runs(reader *from, char *to, int64_t count) {
  int64_t stride = from->axes[0].stride, size = from->element_size;
  while (count > 0) {
    int64_t run = smaller(count, left_in_run(from));
    const char *first = take(from, run);
    if (stride == 1)
      memcpy(to, first, run * size);
    else if (size == 2)
      gather(to, first, run, stride, 2);
    else if (stride == 0)
      gather(to, first, run, 0, 4);
    else
      gather(to, first, run, stride, 4);
    to += run * size;
    count -= run;
  }
}

void reader_copy(reader *from, void *to, int64_t count) {
  copy_runs(from, to, count);
}

/* The next `count` elements, at most BLOCK: in place if they are adjacent, else in `buffer`. */
static const void *reader_next(reader *from, block_buffer *buffer, int64_t count) {
  if (from->axes[0].stride == 1 && count <= left_in_run(from))
    return take(from, count);
  reader_copy(from, buffer, count);
  return buffer;
}

static void skip(reader *from, int64_t count) {
  for (int axis = 0; axis < from->rank && count; count /= from->axes[axis++].size) {
    from->axes[axis].index = count % from->axes[axis].size;
    from->offset += from->axes[axis].index * from->axes[axis].stride;
  }
}

typedef struct mapping {
  const tfc_call *call;
  block_fn *compute;
} mapping;

static void map_share(const void *task, share blocks) {
  const tfc_call *call = ((const mapping *)task)->call;
  block_fn *compute = ((const mapping *)task)->compute;
  const tfc_operand *output = &call->outputs[0];
  reader readers[MAX_MAPPED_INPUTS];
  _Alignas(64) block_buffer buffers[MAX_MAPPED_INPUTS];
  const void *inputs[MAX_MAPPED_INPUTS] = {NULL};
  uint32_t input_count = call->input_count;
  for (uint32_t i = 0; i < input_count; i++) {
    readers[i] = reader_open(&call->inputs[i], output);
    skip(&readers[i], blocks.first * BLOCK);
  }

  size_t size = dtype_size(output->dtype);
  int64_t total = smaller(count_of(output), blocks.end * BLOCK);
  for (int64_t done = blocks.first * BLOCK; done < total; done += BLOCK) {
    int64_t count = smaller(BLOCK, total - done);
    for (uint32_t i = 0; i < input_count; i++)
      inputs[i] = reader_next(&readers[i], &buffers[i], count);
    compute(call, count, (char *)output->data + done * size, inputs);
  }
}

tfc_status map_blocks(const tfc_call *call, block_fn *compute) {
  int64_t count = count_of(&call->outputs[0]), blocks = (count + BLOCK - 1) / BLOCK;
  run_shares(shares_for(blocks, count), blocks, map_share, &(mapping){call, compute});
  return TFC_OK;
}
