#include "agent/base/running_op.h"

AGENT_THREAD_LOCAL struct agent_running_op running_op, interrupted_op;
AGENT_THREAD_LOCAL bool is_inside_region;
struct agent_observer *_Atomic op_observers;

const struct agent_running_op *agent_op_in_flight(void) {
  static const struct agent_running_op unknown;
  return running_op.id ? &running_op : is_inside_region ? &unknown : NULL;
}

void agent_observe(struct agent_observer *observer) {
  observer->next = op_observers;
  while (!atomic_compare_exchange_weak(&op_observers, &observer->next, observer))
    continue;
}

void agent_device_refusal(uint64_t bytes, uint32_t device_index) {
  running_op.refused_bytes = bytes;
  running_op.refusing_device = device_index;
}

static AGENT_THREAD_LOCAL struct agent_stream_log *stream_log;

struct agent_stream_log *agent_log_streams(struct agent_stream_log *log) {
  struct agent_stream_log *last = stream_log;
  stream_log = log;
  return last;
}

void agent_note_launch(void *stream) {
  struct agent_stream_log *log = stream_log;
  if (log && stream == log->expected) {
    log->has_expected = true;
  } else if (log && !log->has_other) {
    log->has_other = true;
    log->other = stream;
  }
}
