#include "agent/device/cuda/items.h"

#include "agent/tensor/view.h"
#include "common/settings/options.h"

#define BYTES_PER_BLOCK (SCAN_THREADS * SCAN_VECTOR_BYTES * SCAN_LOADS_IN_FLIGHT)
#define BLOCKS_PER_PROCESSOR 4 /* as many as run at once */

static bool is_complex(const struct agent_view *view) {
  return dtype_info(view->dtype)->parts == 2;
}

void items_lay_out(struct scan_layout *layout, const struct agent_view *view) {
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

struct result_slot *items_write_slots(const struct scan_context *scanner, uint64_t number,
                                      const struct scan_order *order) {
  struct result_slot *slots = scanner->on_host.slots, *subject = &slots[number % SCAN_SLOTS];
  uint64_t kept_bytes = 0;
  for (uint32_t i = 0; i < order->operand_count; i++) {
    struct scan_layout *layout = &slots[(number + 1 + i) % SCAN_SLOTS].layout;
    items_lay_out(layout, order->operands[i]);
    layout->is_gathered = order->is_elementwise && can_gather(order->subject, order->operands[i]);
    if (order->may_keep)
      find_room(layout, &kept_bytes);
  }
  items_lay_out(&subject->layout, order->subject);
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

static uint32_t blocks_for(const struct scan_context *scanner, const struct scan_item *item) {
  uint64_t wanted = (item->count * item->size + BYTES_PER_BLOCK - 1) / BYTES_PER_BLOCK;
  uint64_t most = (uint64_t)scanner->processors * BLOCKS_PER_PROCESSOR;
  return wanted < most ? wanted : most;
}

struct scan_item items_make(const struct scan_context *scanner, const struct scan_order *order,
                            const struct scan_layout *layout) {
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
  item.end_block = blocks_for(scanner, &item);
  return item;
}
