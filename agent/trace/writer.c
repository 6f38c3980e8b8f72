/* What repeats from step to step comes first in an op's record and what varies comes last, which
 * leaves LZ4 one long match per op. */
#include "agent/trace/writer.h"

#include "agent/base/recording.h"
#include "agent/tensor/roles.h"

#include <string.h>

#define NEAR_OPS (1 << 15)
#define OP_FIXED_BYTES 208 /* with the events that go before it */
#define VIEW_FIXED_BYTES 32
#define VIEW_MAX_BYTES (VIEW_FIXED_BYTES + VARINT_MAX_BYTES * MAX_RANK)

ALWAYS_INLINE uint8_t *reserve(struct slot *slot, size_t bytes) {
  uint32_t used = atomic_load_explicit(&slot->live->chunk.bytes, memory_order_relaxed);
  if (used + bytes <= slot->capacity)
    return slot->live->records + used;
  trace_turn_slot(slot);
  return slot->live->records;
}

static void commit(struct slot *slot, const uint8_t *end) {
  atomic_store_explicit(&slot->live->chunk.bytes, end - slot->live->records, memory_order_release);
}

static uint8_t *put_change(uint8_t *at, uint64_t *last, uint64_t value) {
  at = put_varint(at, zigzag((int64_t)(value - *last)));
  *last = value;
  return at;
}

static uint32_t traced_rank(const struct agent_view *view) {
  return view->rank <= MAX_RANK ? view->rank : MAX_RANK;
}

/* How many of the views are sure to fit in `room`. Their worst-case size is added to `bytes`. */
static uint32_t views_that_fit(const struct agent_view *views, uint32_t count, size_t room,
                               size_t *bytes) {
  uint32_t fitting = 0;
  for (; fitting < count; fitting++) {
    size_t size = VIEW_FIXED_BYTES + VARINT_MAX_BYTES * traced_rank(&views[fitting]);
    if (*bytes + size > room)
      break;
    *bytes += size;
  }
  return fitting;
}

ALWAYS_INLINE uint8_t *put_view(uint8_t *at, const struct agent_view *view) {
  if (view->device == DEVICE_CPU) {
    *at++ = view->dtype;
  } else {
    *at++ = view->dtype | TRACED_HAS_DEVICE;
    at = put_varint(at, device_code(view->device, view->device_index));
  }
  uint32_t rank = traced_rank(view);
  *at++ = rank;
  for (uint32_t axis = 0; axis < rank; axis++)
    at = put_varint(at, view->shape[axis]);
  return at;
}

/* Either form repeats from step to step: the distance to a recent producer, or the id of an old
 * one, such as that of a frozen weight. */
static uint8_t *put_producer(uint8_t *at, uint64_t from, uint64_t producer, uint32_t slot) {
  if (!producer)
    return put_varint(at, 0);
  uint64_t distance = from - producer;
  return put_varint(put_varint(at, distance < NEAR_OPS ? distance << 1 | 1 : producer << 1), slot);
}

static uint8_t health_byte(const struct agent_view *output) {
  return output->notes.knowledge | output->notes.classes << TRACED_CLASSES_SHIFT |
         (output->flags & AGENT_VIEW_ALIAS ? TRACED_ALIAS : 0) |
         (updates_state(output) ? TRACED_STATE : 0);
}

/* Starts an event that gives its size first. Its fields follow, and then end_sized. */
static uint8_t *begin_sized(uint8_t *at, enum event_kind kind) {
  at[0] = kind;
  return at + 2;
}

static uint8_t *end_sized(uint8_t *fields, uint8_t *end) {
  fields[-1] = end - fields;
  return end;
}

/* What few ops have goes in events of its own, just before the op's. */
ALWAYS_INLINE uint8_t *put_extras(uint8_t *at, const struct agent_op *op) {
  if (op->scalar_count) {
    uint32_t count = op->scalar_count < EVENT_MAX_SCALARS ? op->scalar_count : EVENT_MAX_SCALARS;
    uint8_t *fields = begin_sized(at, EVENT_SCALARS);
    for (uint32_t i = 0; i < count; i++)
      memcpy(fields + i * sizeof(double), &op->scalars[i], sizeof(double));
    at = end_sized(fields, fields + count * sizeof(double));
  }
  if (op->collective.kind) {
    uint8_t *fields = begin_sized(at, EVENT_COLLECTIVE);
    at = put_varint(put_varint(fields, op->collective.kind), op->collective.group);
    at = end_sized(fields, put_varint(at, op->collective.sequence));
  }
  if (op->type.traits & AGENT_OP_UNORDERED) {
    uint8_t *fields = begin_sized(at, EVENT_NODE);
    at = end_sized(fields, put_varint(fields, op->node));
  }
  if (op->region) {
    uint8_t *fields = begin_sized(at, EVENT_REGION);
    at = end_sized(fields, put_varint(fields, op->region));
  }
  return at;
}

void write_op(const struct agent_op *op, uint64_t ended_ns) {
  struct slot *slot = trace_slot();
  if (!slot) {
    process_totals->ops_traced++;
    process_totals->ops_dropped++;
    return;
  }
  uint32_t inputs = op->input_count, outputs = op->output_count;
  size_t bytes = OP_FIXED_BYTES + ((size_t)inputs + outputs) * VIEW_MAX_BYTES;
  if (bytes > slot->capacity / 4) {
    bytes = OP_FIXED_BYTES;
    outputs = views_that_fit(op->outputs, outputs, slot->capacity / 2, &bytes);
    inputs = views_that_fit(op->inputs, inputs, slot->capacity, &bytes);
  }
  uint8_t *at = put_extras(reserve(slot, bytes), op);

  *at++ = EVENT_OP + op->phase;
  at = put_varint(at, op->type.name);
  at = put_varint(at, op->forward.name);
  at = put_varint(at, op->site);
  at = put_varint(at, op->scope);
  at = put_change(at, &slot->last_op, op->id);
  at = put_change(at, &slot->last_step, op->step);
  at = put_varint(at, inputs);
  at = put_varint(at, outputs);
  at = put_varint(at, op->input_count - inputs + op->output_count - outputs);
  for (const struct agent_view *input = op->inputs; input < op->inputs + inputs; input++)
    at = put_producer(put_view(at, input), op->id, input->notes.producer,
                      input->notes.producer_slot);
  for (uint32_t i = 0; i < outputs; i++) {
    at = put_view(at, &op->outputs[i]);
    *at++ = health_byte(&op->outputs[i]);
  }

  at = put_change(at, &slot->last_ns, op->started_ns);
  at = put_varint(at, ended_ns - op->started_ns);
  slot->last_ns = ended_ns;
  for (uint32_t i = 0; i < outputs; i++) {
    if (op->outputs[i].notes.knowledge >= KNOWN_BOUND) {
      memcpy(at, &op->outputs[i].notes.absmax, sizeof(uint32_t));
      at += sizeof(uint32_t);
    }
  }
  __atomic_store_n(&slot->ops, slot->ops + 1, __ATOMIC_RELAXED);
  commit(slot, at);
  atomic_fetch_add_explicit(&process_totals->ops_traced, 1, memory_order_release);
}

void write_late_result(uint64_t op_id, uint32_t output_slot, const struct agent_view *output) {
  struct slot *slot = trace_slot();
  if (!slot)
    return;
  uint8_t *at = reserve(slot, 2 + 2 * VARINT_MAX_BYTES + sizeof(uint32_t));
  *at++ = EVENT_VERDICT;
  at = put_varint(put_varint(at, zigzag((int64_t)(op_id - slot->last_op))), output_slot);
  *at++ = health_byte(output);
  commit(slot, mempcpy(at, &output->notes.absmax, sizeof(uint32_t)));
}

void write_values(struct values_event *event) {
  struct slot *slot = trace_slot();
  if (!slot)
    return;
  uint8_t *fields = begin_sized(reserve(slot, 2 + EVENT_MAX_SIZED_BYTES), EVENT_VALUES);
  struct wire wire = wire_writer(fields, EVENT_MAX_SIZED_BYTES);
  wire_values_event(&wire, event, slot->last_op);
  commit(slot, end_sized(fields, wire.at));
}

void write_samples(uint64_t step, const int64_t *indices, size_t count) {
  _Static_assert((2 + EVENT_MAX_SAMPLES) * VARINT_MAX_BYTES <= EVENT_MAX_SIZED_BYTES, "they fit");
  struct slot *slot = trace_slot();
  for (size_t first = 0; slot && first < count; first += EVENT_MAX_SAMPLES) {
    uint8_t *fields = begin_sized(reserve(slot, 2 + EVENT_MAX_SIZED_BYTES), EVENT_SAMPLES);
    uint8_t *at = put_varint(put_varint(fields, step), first);
    for (size_t i = first; i < count && i < first + EVENT_MAX_SAMPLES; i++)
      at = put_varint(at, zigzag(indices[i]));
    commit(slot, end_sized(fields, at));
  }
}

void write_device_call(const struct agent_device_call *call, agent_site site, uint64_t op_id) {
  enum { MAX_FIELDS = 14 };
  struct slot *slot = trace_slot();
  if (!slot)
    return;
  uint8_t *at = reserve(slot, 1 + MAX_FIELDS * VARINT_MAX_BYTES);
  *at++ = EVENT_DEVICE_CALL;
  at = put_varint(put_varint(put_varint(at, call->kind), call->name), site);
  at = put_varint(at, op_id ? zigzag((int64_t)(op_id - slot->last_op)) + 1 : 0);
  at = put_varint(put_varint(at, call->device_index), call->stream);
  for (int axis = 0; axis < 6 && call->kind == DEVICE_KERNEL; axis++)
    at = put_varint(at, axis < 3 ? call->grid[axis] : call->block[axis - 3]);
  if (call->kind != DEVICE_KERNEL)
    at = put_varint(put_varint(at, call->address), call->bytes);
  at = put_varint(at, call->correlation);
  commit(slot, put_change(at, &slot->last_ns, trace_now()));
}

void write_device_time(const struct agent_device_time *time, uint64_t start_ns) {
  enum { FIELDS = 7 };
  struct slot *slot = trace_slot();
  if (!slot)
    return;
  uint8_t *at = reserve(slot, 1 + FIELDS * VARINT_MAX_BYTES);
  *at++ = EVENT_DEVICE_TIME;
  at = put_varint(put_varint(at, time->kind), time->name);
  at = put_varint(put_varint(at, time->device_index), time->stream_number);
  at = put_change(put_varint(at, time->correlation), &slot->last_ns, start_ns);
  commit(slot, put_varint(at, time->duration_ns));
}

void write_event(enum event_kind kind, const uint64_t *fields, size_t count) {
  struct slot *slot = trace_slot();
  if (!slot)
    return;
  uint8_t *at = reserve(slot, 1 + VARINT_MAX_BYTES * (count + 1));
  *at++ = kind;
  at = put_change(at, &slot->last_ns, trace_now());
  for (size_t i = 0; i < count; i++)
    at = put_varint(at, fields[i]);
  commit(slot, at);
}

void write_allocate(uint64_t device, uint64_t bytes) {
  struct slot *slot = trace_slot();
  if (!slot)
    return;
  uint8_t *at = reserve(slot, 1 + 2 * VARINT_MAX_BYTES);
  *at++ = EVENT_ALLOCATE;
  commit(slot, put_varint(put_varint(at, device), bytes));
}

void write_free(uint64_t device, uint64_t bytes, uint64_t producer, uint32_t producer_slot) {
  struct slot *slot = trace_slot();
  if (!slot)
    return;
  uint8_t *at = reserve(slot, 1 + 4 * VARINT_MAX_BYTES);
  *at++ = EVENT_FREE;
  at = put_varint(put_varint(at, device), bytes);
  commit(slot, put_producer(at, slot->last_op, producer, producer_slot));
}
