/* What the trace says of a tensor whose values were looked at. */
#ifndef COMMON_TRACE_VALUES_EVENT_H
#define COMMON_TRACE_VALUES_EVENT_H

#include "common/trace/wire.h"
#include "common/values/statistics.h"

/* A tensor of an op. */
struct tensor_key {
  uint64_t op_id;
  uint32_t slot;
  bool is_input;
};

static inline bool same_tensor_key(struct tensor_key a, struct tensor_key b) {
  return a.op_id == b.op_id && a.slot == b.slot && a.is_input == b.is_input;
}

struct values_event {
  struct tensor_key key;
  uint32_t label; /* a name id: what the program calls the tensor */
  bool is_dumped, has_fingerprint;
  struct fingerprint fingerprint;
};

/* The op's id is stored as its difference from `last_op`. */
void wire_values_event(struct wire *wire, struct values_event *event, uint64_t last_op);

#define WATCH_FOLDER "watch"
#define WATCH_FILE_BYTES 48
/* "120-0.npy" for output 0 of op 120, and "120-in0.npy" for its input. */
void watch_file_name(char name[WATCH_FILE_BYTES], struct tensor_key key);

#endif
