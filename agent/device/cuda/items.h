/* Turns an order into what the scan kernel reads. */
#ifndef AGENT_DEVICE_CUDA_ITEMS_H
#define AGENT_DEVICE_CUDA_ITEMS_H

#include "agent/device/backend.h"
#include "agent/device/cuda/contexts.h"

void items_lay_out(struct scan_layout *layout, const struct agent_view *view);
/* Fills the slots of the subject and its operands, from `number` on. Returns the subject's. */
struct result_slot *items_write_slots(const struct scan_context *scanner, uint64_t number,
                                      const struct scan_order *order);
/* `layout` is the subject's. The item has no slot yet, and its blocks count from 0. */
struct scan_item items_make(const struct scan_context *scanner, const struct scan_order *order,
                            const struct scan_layout *layout);

#endif
