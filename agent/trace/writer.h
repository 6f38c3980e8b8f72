/* Encodes the events of the ops stream into the calling thread's slot. */
#ifndef AGENT_TRACE_WRITER_H
#define AGENT_TRACE_WRITER_H

#include "agent/api/device.h"
#include "agent/trace/trace.h"
#include "common/trace/values_event.h"

void write_op(const struct agent_op *op, uint64_t ended_ns);
/* What a late scan found in an output of an op that is already in the trace. */
void write_late_result(uint64_t op_id, uint32_t output_slot, const struct agent_view *output);
void write_values(struct values_event *event);
void write_samples(uint64_t step, const int64_t *indices, size_t count);
/* An `op_id` of 0 is none. */
void write_device_call(const struct agent_device_call *call, agent_site site, uint64_t op_id);
void write_device_time(const struct agent_device_time *time, uint64_t start_ns);
/* An event that is its time and `count` unsigned fields. */
void write_event(enum event_kind kind, const uint64_t *fields, size_t count);
void write_allocate(uint64_t device, uint64_t bytes);
/* A `producer` of 0 is unknown. */
void write_free(uint64_t device, uint64_t bytes, uint64_t producer, uint32_t producer_slot);

static inline uint64_t device_code(enum device_type device, uint32_t index) {
  return (uint64_t)index << 2 | device;
}

#endif
