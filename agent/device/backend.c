#include "agent/device/backend.h"

#include "agent/api/device.h"

atomic_bool driver_is_hooked;
atomic_int live_captures;

void agent_driver_is_hooked(bool is_hooked) {
  static atomic_bool has_gap;
  if (!is_hooked)
    has_gap = true;
  if (driver_is_hooked == has_gap)
    driver_is_hooked = !has_gap;
}
