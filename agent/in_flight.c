#include "agent/in_flight.h"

AGENT_THREAD_LOCAL struct agent_running_op in_flight_op;
void (*_Atomic in_flight_on_begin)(const struct agent_op *op);
void (*_Atomic in_flight_on_end)(const struct agent_op *op);
void (*_Atomic in_flight_on_step)(uint64_t step);

const struct agent_running_op *agent_op_in_flight(void) {
  return in_flight_op.id ? &in_flight_op : NULL;
}

void agent_on_op(void (*begin)(const struct agent_op *op), void (*end)(const struct agent_op *op)) {
  in_flight_on_end = end;
  in_flight_on_begin = begin;
}

void agent_on_step(void (*callback)(uint64_t step)) {
  in_flight_on_step = callback;
}

void agent_device_refusal(uint64_t bytes, uint32_t device_index) {
  in_flight_op.refused_bytes = bytes;
  in_flight_op.refusing_device = device_index;
}
