#include "report/read/events.h"

#include "common/trace/wire.h"

#include <string.h>

struct decoder {
  struct wire wire;
  uint64_t last_op, last_step, last_ns;
};

/* Everything here is inlined, and takes the wire's address only through a copy, so that the
 * compiler can keep the decoder in registers. */
ALWAYS_INLINE uint64_t get_number(struct wire *wire) {
  if (__builtin_expect(wire->at < wire->end && *wire->at < 0x80, 1))
    return *wire->at++;
  struct wire copy = *wire;
  uint64_t number = get_varint(&copy);
  wire->at = copy.at;
  wire->failed = copy.failed;
  return number;
}

ALWAYS_INLINE float get_float(struct wire *wire) {
  float number = 0;
  if (!(wire->failed |= wire->end - wire->at < (ptrdiff_t)sizeof number)) {
    memcpy(&number, wire->at, sizeof number);
    wire->at += sizeof number;
  }
  return number;
}

ALWAYS_INLINE uint64_t get_change(struct decoder *decoder, uint64_t *last) {
  return *last += (uint64_t)unzigzag(get_number(&decoder->wire));
}

ALWAYS_INLINE uint64_t get_bounded(struct wire *wire, uint64_t most) {
  uint64_t value = get_number(wire);
  wire->failed |= value > most;
  return value > most ? 0 : value;
}

ALWAYS_INLINE void get_view(struct wire *wire, struct traced_tensor *tensor) {
  uint64_t first = get_number(wire), device = first & TRACED_HAS_DEVICE ? get_number(wire) : 0;
  first &= ~TRACED_HAS_DEVICE;
  wire->failed |= first >= DTYPE_COUNT;
  tensor->dtype = first < DTYPE_COUNT ? first : DTYPE_OTHER;
  tensor->device = device & 3;
  tensor->device_index = device >> 2;
  tensor->rank = get_bounded(wire, MAX_RANK);
  for (uint32_t axis = 0; axis < tensor->rank; axis++)
    tensor->shape[axis] = (int64_t)get_number(wire);
}

ALWAYS_INLINE uint64_t get_producer(struct wire *wire, uint64_t from, uint32_t *slot) {
  uint64_t code = get_number(wire);
  *slot = code ? get_number(wire) : 0;
  return code & 1 ? from - (code >> 1) : code >> 1;
}

ALWAYS_INLINE void set_health(struct traced_tensor *output, uint64_t health) {
  output->absmax = 0;
  output->knowledge = health & TRACED_KNOWLEDGE_MASK;
  output->classes = health >> TRACED_CLASSES_SHIFT & TRACED_CLASSES_MASK;
  output->is_alias = health & TRACED_ALIAS;
  output->is_state = health & TRACED_STATE;
}

ALWAYS_INLINE void get_op(struct decoder *decoder, struct traced_op *op) {
  static LIST(struct traced_tensor) tensors;
  enum { MAX_TENSORS = 4096 };
  struct wire *wire = &decoder->wire;
  op->name = get_number(wire);
  op->forward_name = get_number(wire);
  op->site = get_number(wire);
  op->scope = get_number(wire);
  op->id = get_change(decoder, &decoder->last_op);
  op->step = get_change(decoder, &decoder->last_step);
  op->input_count = get_bounded(wire, MAX_TENSORS);
  op->output_count = get_bounded(wire, MAX_TENSORS);
  op->omitted = get_number(wire);
  if (tensors.count <= (size_t)op->input_count + op->output_count)
    (void)LIST_AT(tensors, (size_t)op->input_count + op->output_count);
  op->tensors = tensors.items;
  struct traced_tensor *outputs = op->tensors + op->input_count, *end = outputs + op->output_count;
  for (struct traced_tensor *tensor = op->tensors; tensor < end; tensor++) {
    get_view(wire, tensor);
    tensor->producer = tensor < outputs ? get_producer(wire, op->id, &tensor->producer_slot) : 0;
    set_health(tensor, tensor < outputs ? 0 : get_number(wire));
  }
  op->start_ns = get_change(decoder, &decoder->last_ns);
  op->duration_ns = get_number(wire);
  decoder->last_ns += op->duration_ns;
  for (struct traced_tensor *output = outputs; output < end; output++)
    if (output->knowledge >= KNOWN_BOUND)
      output->absmax = get_float(wire);
}

ALWAYS_INLINE void get_verdict(struct decoder *decoder, struct traced_verdict *verdict) {
  struct wire *wire = &decoder->wire;
  verdict->op_id = decoder->last_op + (uint64_t)unzigzag(get_number(wire));
  verdict->output_slot = get_number(wire);
  set_health(&verdict->output, get_number(wire));
  verdict->output.absmax = get_float(wire);
}

ALWAYS_INLINE void get_scope(struct decoder *decoder, struct traced_scope *scope) {
  scope->time_ns = get_change(decoder, &decoder->last_ns);
  scope->name = scope->begins ? get_number(&decoder->wire) : 0;
}

ALWAYS_INLINE void get_memory(struct decoder *decoder, struct traced_memory *memory) {
  uint64_t device = get_number(&decoder->wire);
  memory->device = device & 3;
  memory->device_index = device >> 2;
  memory->bytes = get_number(&decoder->wire);
  if (memory->is_freed)
    memory->producer = get_producer(&decoder->wire, decoder->last_op, &memory->producer_slot);
}

ALWAYS_INLINE void get_device_call(struct decoder *decoder, struct traced_device_work *call) {
  struct wire *wire = &decoder->wire;
  call->site = get_number(wire);
  uint64_t op = get_number(wire);
  call->op_id = op ? decoder->last_op + (uint64_t)unzigzag(op - 1) : 0;
  call->device_index = get_number(wire);
  call->stream = get_number(wire);
  for (int axis = 0; axis < 6 && call->kind == DEVICE_KERNEL; axis++)
    *(axis < 3 ? &call->grid[axis] : &call->block[axis - 3]) = get_number(wire);
  if (call->kind != DEVICE_KERNEL) {
    get_number(wire); /* the address */
    call->bytes = get_number(wire);
  }
}

ALWAYS_INLINE void get_device_work(struct decoder *decoder, struct traced_device_work *work) {
  struct wire *wire = &decoder->wire;
  work->kind = get_bounded(wire, DEVICE_RELEASE);
  work->name = get_number(wire);
  if (work->is_call) {
    get_device_call(decoder, work);
  } else {
    work->device_index = get_number(wire);
    work->stream = get_number(wire);
  }
  work->correlation = get_number(wire);
  work->start_ns = get_change(decoder, &decoder->last_ns);
  work->duration_ns = work->is_call ? 0 : get_number(wire);
}

#define DELIVER(callback, event)                                                                   \
  (!decoder->wire.failed && visitor->callback ? visitor->callback(event, visitor->context)         \
                                              : (void)0)

static void get_op_extra(struct wire *fields, uint64_t kind, struct traced_op *op) {
  if (kind == EVENT_NODE) {
    op->is_in_graph = true;
    op->node = get_bounded(fields, UINT32_MAX);
  } else if (kind == EVENT_SCALARS) {
    size_t count = (size_t)(fields->end - fields->at) / sizeof(double);
    op->scalar_count = count < EVENT_MAX_SCALARS ? count : EVENT_MAX_SCALARS;
    memcpy(op->scalars, fields->at, op->scalar_count * sizeof(double));
  } else if (kind == EVENT_COLLECTIVE) {
    op->collective.kind = get_bounded(fields, COLLECTIVE_POINT_TO_POINT);
    op->collective.group = get_number(fields);
    op->collective.sequence = get_number(fields);
  } else {
    op->region = get_bounded(fields, REGION_INSIDE);
  }
}

static void get_samples(struct wire *fields, struct traced_samples *samples) {
  samples->step = get_number(fields);
  samples->first = get_number(fields);
  while (fields->at < fields->end && !fields->failed && samples->count < EVENT_MAX_SAMPLES)
    samples->indices[samples->count++] = unzigzag(get_number(fields));
}

ALWAYS_INLINE void visit_sized(struct decoder *decoder, uint64_t kind, struct traced_op *next_op,
                               const struct event_visitor *visitor) {
  struct wire *wire = &decoder->wire;
  uint64_t size = get_number(wire);
  if ((wire->failed |= size > (uint64_t)(wire->end - wire->at)))
    return;
  struct wire fields = wire_reader(wire->at, size);
  wire->at += size;
  if (kind == EVENT_VALUES && visitor->values) {
    struct values_event event = {0};
    wire_values_event(&fields, &event, decoder->last_op);
    wire->failed |= fields.failed;
    DELIVER(values, &event);
  } else if ((kind >= EVENT_SCALARS && kind <= EVENT_REGION) || kind == EVENT_NODE) {
    get_op_extra(&fields, kind, next_op);
    wire->failed |= fields.failed;
  } else if (kind == EVENT_SAMPLES && visitor->samples) {
    struct traced_samples samples = {0};
    get_samples(&fields, &samples);
    wire->failed |= fields.failed;
    DELIVER(samples, &samples);
  }
}

ALWAYS_INLINE void visit_event(struct decoder *decoder, const struct chunk_header *header,
                               struct traced_op *op, const struct event_visitor *visitor) {
  uint64_t kind = get_bounded(&decoder->wire, header->version == 1 ? EVENT_VERDICT : INT8_MAX);
  if (kind < EVENT_OP + PHASE_COUNT) {
    op->phase = kind - EVENT_OP;
    get_op(decoder, op);
    DELIVER(op, op);
    op->region = REGION_NONE;
    op->node = 0;
    op->is_in_graph = false;
    op->scalar_count = 0;
    op->collective = (struct collective){0};
  } else if (kind <= EVENT_SCOPE_END) {
    struct traced_scope scope = {header->thread, .begins = kind == EVENT_SCOPE_BEGIN};
    get_scope(decoder, &scope);
    DELIVER(scope, &scope);
  } else if (kind <= EVENT_FREE) {
    struct traced_memory memory = {kind == EVENT_FREE, .thread = header->thread};
    get_memory(decoder, &memory);
    DELIVER(memory, &memory);
  } else if (kind <= EVENT_DEVICE_TIME) {
    struct traced_device_work work = {kind == EVENT_DEVICE_CALL, .thread = header->thread};
    get_device_work(decoder, &work);
    DELIVER(device_work, &work);
  } else if (kind == EVENT_VERDICT) {
    struct traced_verdict verdict = {0};
    get_verdict(decoder, &verdict);
    DELIVER(verdict, &verdict);
  } else {
    visit_sized(decoder, kind, op, visitor);
  }
}

bool events_visit(const struct chunk_header *header, const uint8_t *records,
                  struct event_visitor visitor) {
  struct decoder decoder = {.wire = wire_reader(records, header->bytes)};
  struct traced_op op = {.thread = header->thread};
  while (decoder.wire.at < decoder.wire.end && !decoder.wire.failed)
    visit_event(&decoder, header, &op, &visitor);
  return !decoder.wire.failed;
}

void op_take_verdict(const struct traced_op *op, const struct traced_verdict *verdict) {
  if (verdict->output_slot >= op->output_count)
    return;
  struct traced_tensor *output = &op_outputs(op)[verdict->output_slot];
  output->knowledge = verdict->output.knowledge;
  output->classes = verdict->output.classes;
  output->absmax = verdict->output.absmax;
}
