/* The CUDA back end: turns a batch of orders into result slots and launches. */
#include "agent/base/locks.h"
#include "agent/device/backend.h"
#include "agent/device/cuda/contexts.h"
#include "agent/device/cuda/driver.h"
#include "agent/device/cuda/results.h"
#include "agent/device/cuda/scan_job.h"
#include "agent/tensor/view.h"
#include "common/settings/options.h"

_Static_assert(BATCH_MAX_OPERANDS == SCAN_MAX_OPERANDS && BATCH_MAX_SLOTS <= SCAN_SLOTS &&
                   SCAN_MAX_AXES == MAX_RANK + 1 && sizeof(struct scan_many) <= 4096,
               "the kernel can take any batch");

#define BYTES_PER_BLOCK (SCAN_THREADS * SCAN_VECTOR_BYTES * SCAN_LOADS_IN_FLIGHT)
#define BLOCKS_PER_PROCESSOR 4 /* as many as run at once */

/* A framework's threads need not have the tensor's device current between ops. */
static bool enter_context(struct scan_batch *batch, uint32_t index, CUcontext *context) {
  CUdevice wanted, current;
  if (!DRIVER_CALL(cuDeviceGet, &wanted, (int)index))
    return false;
  if (driver.cuCtxGetCurrent(context) == CUDA_SUCCESS && *context &&
      driver.cuCtxGetDevice(&current) == CUDA_SUCCESS && current == wanted)
    return true;
  unsigned flags;
  int is_active;
  if (!DRIVER_CALL(cuDevicePrimaryCtxGetState, wanted, &flags, &is_active) ||
      !driver_check(is_active ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT, "finding its context") ||
      !DRIVER_CALL(cuDevicePrimaryCtxRetain, context, wanted))
    return false;
  driver.cuDevicePrimaryCtxRelease_v2(wanted); /* the host's own reference keeps it */
  return batch->entered_context = DRIVER_CALL(cuCtxPushCurrent_v2, *context);
}

/* A captured scan would be replayed with this op's slots, long after they have been reused. */
static struct scan_context *context_unless_capturing(struct scan_batch *batch, CUcontext context) {
  CUstreamCaptureStatus status;
  CUresult result = driver.cuStreamIsCapturing(batch->stream, &status);
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
      (result == CUDA_SUCCESS && status != CU_STREAM_CAPTURE_STATUS_NONE)) {
    agent_blind("ops inside CUDA graphs", "a bad value is found where it leaves the graph; run "
                                          "without capture to see inside");
    return NULL;
  }
  if (driver_check(result, "cuStreamIsCapturing"))
    return scan_context_of(context);
  if ((batch->has_failed = driver_says_kernel_failed(result)))
    scan_contexts_give_up(context);
  return NULL;
}

static void leave_context(struct scan_batch *batch) {
  if (!batch->entered_context)
    return;
  guest_enter();
  driver.cuCtxPopCurrent_v2(&(CUcontext){0});
  guest_leave();
  batch->entered_context = false;
}

static bool open_batch(struct scan_batch *batch, const struct agent_view *view) {
  CUcontext context;
  guest_enter();
  batch->stream = view->stream;
  if (driver_bind() && enter_context(batch, view->device_index, &context))
    batch->scanner = context_unless_capturing(batch, context);
  guest_leave();
  if (!batch->scanner)
    leave_context(batch);
  return batch->scanner;
}

static bool fetch(const struct agent_view *view, const void *from, void *to, size_t bytes) {
  struct scan_batch batch = {0};
  if (!open_batch(&batch, view))
    return false;
  guest_enter();
  bool is_copied = DRIVER_CALL(cuMemcpyDtoHAsync_v2, to, (CUdeviceptr)from, bytes, view->stream) &&
                   DRIVER_CALL(cuStreamSynchronize, view->stream);
  guest_leave();
  leave_context(&batch);
  return is_copied;
}

static bool reserve(struct scan_batch *batch) {
  struct scan_context *scanner = batch->scanner;
  if (scanner->reserved + batch->slot_count - scanner->returned > SCAN_SLOTS)
    return false;
  batch->first_slot = scanner->reserved;
  scanner->reserved += batch->slot_count;
  return true;
}

static bool is_complex(const struct agent_view *view) {
  return dtype_info(view->dtype)->parts == 2;
}

static void lay_out(struct scan_layout *layout, const struct agent_view *view) {
  const struct dtype_info *info = dtype_info(view->dtype);
  const struct dtype_info *number = is_complex(view) ? dtype_info(info->part_type) : info;
  layout->data = view->data;
  layout->count = view_elements(view) << is_complex(view);
  layout->first_bad = number->first_bad;
  layout->kept_at = SCAN_NOT_KEPT;
  layout->size = number->size;
  layout->has_inf = number->has_inf;
  layout->is_row_major = view_is_row_major(view);
  layout->is_gathered = false;
  layout->axes = is_complex(view);
  layout->axis[0].length = 2;
  layout->axis[0].stride = number->size;
  int64_t dense = 1;
  for (uint32_t axis = view->rank; axis-- > 0; dense *= view->shape[axis]) {
    layout->axis[layout->axes].length = view->shape[axis];
    layout->axis[layout->axes++].stride =
        (view->strides ? view->strides[axis] : dense) * info->size;
  }
}

static void find_room(struct scan_layout *layout, uint64_t *kept_bytes) {
  uint64_t bytes = layout->count * layout->size;
  if (*kept_bytes + bytes > options_get()->save_size)
    return;
  layout->kept_at = *kept_bytes;
  *kept_bytes += (bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
}

static bool can_gather(const struct agent_view *subject, const struct agent_view *operand) {
  static const int64_t origin[MAX_RANK];
  int64_t index[MAX_RANK];
  return !is_complex(subject) && !is_complex(operand) &&
         view_broadcast_index(subject, origin, operand, index);
}

static struct result_slot *write_slots(const struct scan_context *scanner, uint64_t number,
                                       const struct scan_order *order) {
  struct result_slot *slots = scanner->on_host.slots, *subject = &slots[number % SCAN_SLOTS];
  uint64_t kept_bytes = 0;
  for (uint32_t i = 0; i < order->operand_count; i++) {
    struct scan_layout *layout = &slots[(number + 1 + i) % SCAN_SLOTS].layout;
    lay_out(layout, order->operands[i]);
    layout->is_gathered = order->is_elementwise && can_gather(order->subject, order->operands[i]);
    if (order->may_keep)
      find_room(layout, &kept_bytes);
  }
  lay_out(&subject->layout, order->subject);
  if (order->may_keep)
    find_room(&subject->layout, &kept_bytes);
  subject->kept_bytes = kept_bytes;
  subject->result = SCAN_PENDING;
  return subject;
}

/* The order of the numbers does not matter to a maximum, so they are taken as they lie. */
static void follow_memory(struct scan_item *item, const struct agent_view *view) {
  struct loop_nest loops;
  loops_in_memory(&loops, view);
  item->method = SCAN_STRIDED;
  if (loops.axes > 2 || loops.stride[0] != item->size)
    return;
  uint64_t rows = loops.axes == 2 ? loops.length[1] : 1,
           pitch = loops.axes == 2 ? loops.stride[1] : 0;
  uint64_t row_bytes = loops.length[0] * item->size;
  if (rows > 1 && (((uintptr_t)loops.row | row_bytes | pitch) % SCAN_VECTOR_BYTES ||
                   (rows * row_bytes | pitch) / SCAN_VECTOR_BYTES > UINT32_MAX))
    return;
  item->method = rows > 1 ? SCAN_ROWS : SCAN_DENSE;
  item->data = loops.row;
  item->count = rows * loops.length[0];
  item->row_vectors = row_bytes / SCAN_VECTOR_BYTES;
  item->pitch_vectors = pitch / SCAN_VECTOR_BYTES;
}

static struct scan_item item_of(const struct scan_order *order, const struct scan_layout *layout) {
  uint32_t spare_bits = 65 - 8 * layout->size;
  struct scan_item item = {.data = layout->data,
                           .count = layout->count,
                           .first_bad_key = layout->first_bad << spare_bits >> 32,
                           .size = layout->size,
                           .method = SCAN_DENSE,
                           .operand_count = order->operand_count};
  /* float8 fnuz encodes NaN as 0x80, whose magnitude is 0, so the max scan would miss it. */
  if (order->is_thorough || !item.first_bad_key)
    item.method = SCAN_THOROUGH;
  else if (!layout->is_row_major)
    follow_memory(&item, order->subject);
  return item;
}

static uint32_t blocks_for(const struct scan_context *scanner, const struct scan_item *item) {
  uint64_t wanted = (item->count * item->size + BYTES_PER_BLOCK - 1) / BYTES_PER_BLOCK;
  uint64_t most = (uint64_t)scanner->processors * BLOCKS_PER_PROCESSOR;
  return wanted < most ? wanted : most;
}

static void launch(const struct scan_batch *batch, struct scan_many *job, uint32_t count) {
  struct scan_context *scanner = batch->scanner;
  CUfunction kernel = count <= SCAN_FEW_ITEMS ? scanner->scan_few : scanner->scan_many;
  if (!DRIVER_CALL(cuLaunchKernel, kernel, job->items[count - 1].end_block, 1, 1, SCAN_THREADS, 1,
                   1, 0, batch->stream, (void *[]){job}, NULL))
    scanner->is_broken = true;
}

static void launch_all(struct scan_batch *batch) {
  struct scan_many job;
  uint64_t slot = batch->first_slot;
  uint32_t count = 0;
  guest_enter();
  job.memory = batch->scanner->on_device;
  for (uint32_t i = 0; i < batch->order_count; i++) {
    const struct scan_order *order = &batch->orders[i];
    struct scan_item item = item_of(order, &write_slots(batch->scanner, slot, order)->layout);
    item.slot = slot % SCAN_SLOTS;
    item.end_block =
        (count ? job.items[count - 1].end_block : 0) + blocks_for(batch->scanner, &item);
    job.items[count++] = item;
    slot += 1 + order->operand_count;
    if (count == SCAN_MANY_ITEMS || i + 1 == batch->order_count) {
      launch(batch, &job, count);
      count = 0;
    }
  }
  guest_leave();
}

static void enqueue(struct scan_batch *batch, bool has_room) {
  if (has_room)
    launch_all(batch);
  leave_context(batch);
}

const struct backend cuda_backend = {.open = open_batch,
                                     .reserve = reserve,
                                     .enqueue = enqueue,
                                     .poll = results_poll,
                                     .read = results_read,
                                     .release = results_release,
                                     .fetch = fetch};
