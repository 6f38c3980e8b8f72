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

static void skip_event(struct decoder *decoder, enum event_kind kind) {
  static const struct {
    bool timed;
    int fields;
  } layouts[] = {[EVENT_SCOPE_BEGIN] = {true, 1},
                 [EVENT_SCOPE_END] = {true, 0},
                 [EVENT_ALLOCATE] = {false, 2},
                 [EVENT_FREE] = {false, 2},
                 [EVENT_LAUNCH] = {true, LAUNCH_FIELDS}};
  uint32_t slot;
  if (layouts[kind].timed)
    get_change(decoder, &decoder->last_ns);
  for (int i = 0; i < layouts[kind].fields; i++)
    get_varint(&decoder->wire);
  if (kind == EVENT_FREE)
    get_producer(&decoder->wire, decoder->last_op, &slot);
}

bool events_visit_ops(const struct chunk_header *header, const uint8_t *records, op_visitor *visit,
                      void *context) {
  struct decoder decoder = {.wire = wire_reader(records, header->bytes)};
  while (decoder.wire.at < decoder.wire.end && !decoder.wire.failed) {
    uint64_t kind = get_bounded(&decoder.wire, EVENT_LAUNCH);
    if (kind >= EVENT_OP + PHASE_COUNT) {
      skip_event(&decoder, kind);
      continue;
    }
    struct traced_op op = {.thread = header->thread, .phase = kind - EVENT_OP};
    get_op(&decoder, &op);
    if (!decoder.wire.failed)
      visit(&op, context);
  }
  return !decoder.wire.failed;
}
