#include "common/trace/values_event.h"

#include <inttypes.h>
#include <stdio.h>

void wire_values_event(struct wire *wire, struct values_event *event, uint64_t last_op) {
  int64_t distance = (int64_t)(event->key.op_id - last_op);
  wire_i64(wire, &distance);
  event->key.op_id = last_op + (uint64_t)distance;
  wire_bool(wire, &event->key.is_input);
  wire_u32(wire, &event->key.slot);
  wire_u32(wire, &event->label);
  wire_bool(wire, &event->is_dumped);
  wire_bool(wire, &event->has_fingerprint);
  if (!event->has_fingerprint)
    return;
  wire_bytes(wire, &event->fingerprint.hash, sizeof event->fingerprint.hash);
  wire_double(wire, &event->fingerprint.rms);
  wire_double(wire, &event->fingerprint.projection);
}

void watch_file_name(char name[WATCH_FILE_BYTES], struct tensor_key key) {
  snprintf(name, WATCH_FILE_BYTES, "%" PRIu64 "-%s%" PRIu32 ".npy", key.op_id,
           key.is_input ? "in" : "", key.slot);
}
