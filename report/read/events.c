#include "report/read/events.h"

#include "common/wire.h"

struct decoder {
  struct wire wire;
  uint64_t last_op, last_step, last_ns;
};

static uint64_t get_change(struct decoder *decoder, uint64_t *last) {
  return *last += (uint64_t)unzigzag(get_varint(&decoder->wire));
}

static uint64_t get_bounded(struct wire *wire, uint64_t most) {
  uint64_t value = get_varint(wire);
  wire->failed |= value > most;
  return value > most ? 0 : value;
}

static void get_view(struct wire *wire, struct traced_tensor *tensor) {
  uint64_t first = get_varint(wire), device = first & TRACED_HAS_DEVICE ? get_varint(wire) : 0;
  first &= ~TRACED_HAS_DEVICE;
  wire->failed |= first >= DTYPE_COUNT;
  tensor->dtype = first % DTYPE_COUNT;
  tensor->device = device & 3;
  tensor->device_index = device >> 2;
  tensor->rank = get_bounded(wire, MAX_RANK);
  for (uint32_t axis = 0; axis < tensor->rank; axis++)
    tensor->shape[axis] = (int64_t)get_varint(wire);
}

static uint64_t get_producer(struct wire *wire, uint64_t from, uint32_t *slot) {
  uint64_t code = get_varint(wire);
  *slot = code ? get_varint(wire) : 0;
  return code & 1 ? from - (code >> 1) : code >> 1;
}

static void get_health(struct wire *wire, struct traced_tensor *output) {
  uint64_t health = get_varint(wire);
  output->knowledge = health & TRACED_KNOWLEDGE_MASK;
  output->classes = health >> TRACED_CLASSES_SHIFT & TRACED_CLASSES_MASK;
  output->is_alias = health & TRACED_ALIAS;
  output->is_state = health & TRACED_STATE;
}

static void get_op(struct decoder *decoder, struct traced_op *op) {
  static LIST(struct traced_tensor) tensors;
  enum { MAX_TENSORS = 4096 };
  struct wire *wire = &decoder->wire;
  op->name = get_varint(wire);
  op->forward_name = get_varint(wire);
  op->site = get_varint(wire);
  op->scope = get_varint(wire);
  op->id = get_change(decoder, &decoder->last_op);
  op->step = get_change(decoder, &decoder->last_step);
  op->input_count = get_bounded(wire, MAX_TENSORS);
  op->output_count = get_bounded(wire, MAX_TENSORS);
  op->omitted = get_varint(wire);
  (void)LIST_AT(tensors, (size_t)op->input_count + op->output_count);
  op->tensors = tensors.items;
  struct traced_tensor *outputs = op->tensors + op->input_count, *end = outputs + op->output_count;
  for (struct traced_tensor *tensor = op->tensors; tensor < end; tensor++) {
    get_view(wire, tensor);
    if (tensor < outputs)
      tensor->producer = get_producer(wire, op->id, &tensor->producer_slot);
    else
      get_health(wire, tensor);
  }
  op->start_ns = get_change(decoder, &decoder->last_ns);
  op->duration_ns = get_varint(wire);
  decoder->last_ns += op->duration_ns;
  for (struct traced_tensor *output = outputs; output < end; output++)
    if (output->knowledge >= KNOWN_BOUND)
      wire_bytes(wire, &output->absmax, sizeof output->absmax);
}

static void get_verdict(struct decoder *decoder, struct traced_verdict *verdict) {
  struct wire *wire = &decoder->wire;
  verdict->op_id = decoder->last_op + (uint64_t)unzigzag(get_varint(wire));
  verdict->output_slot = get_varint(wire);
  get_health(wire, &verdict->output);
  wire_bytes(wire, &verdict->output.absmax, sizeof verdict->output.absmax);
}

static void skip_fields(struct decoder *decoder, int count) {
  while (count--)
    get_varint(&decoder->wire);
}

static void skip_event(struct decoder *decoder, enum event_kind kind) {
  static const struct {
    int before_time;
    bool is_timed;
    int after_time;
  } layouts[] = {[EVENT_SCOPE_BEGIN] = {0, true, 1}, [EVENT_SCOPE_END] = {0, true, 0},
                 [EVENT_ALLOCATE] = {2, false, 0},   [EVENT_FREE] = {2, false, 0},
                 [EVENT_DEVICE_CALL] = {8, true, 0}, [EVENT_DEVICE_TIME] = {5, true, 1}};
  enum { MORE_FOR_A_KERNEL = 4 };
  uint32_t slot;
  if (kind == EVENT_DEVICE_CALL && get_varint(&decoder->wire) == DEVICE_KERNEL)
    skip_fields(decoder, MORE_FOR_A_KERNEL);
  skip_fields(decoder, layouts[kind].before_time);
  if (layouts[kind].is_timed)
    get_change(decoder, &decoder->last_ns);
  skip_fields(decoder, layouts[kind].after_time);
  if (kind == EVENT_FREE)
    get_producer(&decoder->wire, decoder->last_op, &slot);
}

bool events_visit(const struct chunk_header *header, const uint8_t *records,
                  struct event_visitor visitor) {
  struct decoder decoder = {.wire = wire_reader(records, header->bytes)};
  while (decoder.wire.at < decoder.wire.end && !decoder.wire.failed) {
    uint64_t kind = get_bounded(&decoder.wire, EVENT_VERDICT);
    if (kind < EVENT_OP + PHASE_COUNT) {
      struct traced_op op = {.thread = header->thread, .phase = kind - EVENT_OP};
      get_op(&decoder, &op);
      if (!decoder.wire.failed && visitor.op)
        visitor.op(&op, visitor.context);
    } else if (kind == EVENT_VERDICT) {
      struct traced_verdict verdict = {0};
      get_verdict(&decoder, &verdict);
      if (!decoder.wire.failed && visitor.verdict)
        visitor.verdict(&verdict, visitor.context);
    } else {
      skip_event(&decoder, kind);
    }
  }
  return !decoder.wire.failed;
}
