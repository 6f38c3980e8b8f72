#include "common/trace/records.h"

#include <string.h>

bool record_write(struct wire *wire, enum record_kind kind, record_codec *codec, void *record) {
  uint8_t *start = wire->at, header[RECORD_HEADER_BYTES] = {kind};
  wire_bytes(wire, header, sizeof header);
  codec(wire, record);
  if (wire->failed)
    return false;
  uint32_t length = wire->at - start - RECORD_HEADER_BYTES;
  memcpy(start + 1, &length, sizeof length);
  return true;
}

bool record_next(struct wire *wire, enum record_kind *kind, struct wire *fields) {
  if (wire->at == wire->end)
    return false;
  uint8_t header[RECORD_HEADER_BYTES];
  uint32_t length;
  wire_bytes(wire, header, sizeof header);
  memcpy(&length, header + 1, sizeof length);
  if (wire->failed || length > (size_t)(wire->end - wire->at)) {
    wire->failed = true;
    return false;
  }
  *kind = header[0];
  *fields = wire_reader(wire->at, length);
  wire->at += length;
  return true;
}

void wire_process(struct wire *wire, void *record) {
  struct process_record *process = record;
  wire_string(wire, &process->run_id);
  wire_string(wire, &process->host);
  wire_string(wire, &process->command);
  wire_string(wire, &process->directory);
  wire_u64(wire, &process->pid);
  wire_u64(wire, &process->parent_pid);
  wire_u64(wire, &process->start_ticks);
  wire_u64(wire, &process->start_ns);
  wire_u64(wire, &process->first_step);
  wire_u64(wire, &process->last_step);
  wire_u32(wire, &process->rank);
  wire_u32(wire, &process->check_mode);
  wire_u32(wire, &process->scan_mode);
  if (wire_has_ended(wire))
    return;
  wire_u64(wire, &process->job_key);
  wire_u32(wire, &process->world_size);
}

void wire_rank(struct wire *wire, void *record) {
  struct rank_record *rank = record;
  wire_u32(wire, &rank->rank);
  wire_u32(wire, &rank->world_size);
}

void wire_name(struct wire *wire, void *record) {
  struct name_record *name = record;
  wire_u32(wire, &name->id);
  wire_string(wire, &name->text);
}

void wire_site(struct wire *wire, void *record) {
  struct site_record *site = record;
  wire_u32(wire, &site->id);
  WIRE_BOUNDED(wire, site->count, SITE_MAX_FRAMES);
  for (struct site_frame *frame = site->frames; frame < site->frames + site->count; frame++) {
    wire_bool(wire, &frame->native);
    wire_u32(wire, &frame->container);
    wire_u32(wire, &frame->label);
    wire_u64(wire, &frame->position);
    WIRE_BOUNDED(wire, frame->role, FRAME_SYSTEM);
    wire_bool(wire, &frame->guessed);
  }
  for (uint32_t i = 0; i < site->count && !wire_has_ended(wire); i++)
    wire_u32(wire, &site->frames[i].text);
}

struct frame site_frame_expand(const struct site_frame *frame, const char *container,
                               const char *label, const char *text) {
  struct frame expanded = {.text = text, .role = frame->role, .guessed = frame->guessed};
  if (frame->native) {
    expanded.module = container;
    expanded.build_id = label;
    expanded.offset = frame->position;
  } else {
    expanded.file = container;
    expanded.function = label;
    expanded.line = frame->position;
  }
  return expanded;
}

void wire_notice(struct wire *wire, void *record) {
  struct notice_record *notice = record;
  wire_string(wire, &notice->what);
  wire_string(wire, &notice->remedy);
  if (wire_has_ended(wire))
    notice->is_blind = true;
  else
    wire_bool(wire, &notice->is_blind);
}

void wire_exception(struct wire *wire, void *record) {
  struct exception_record *exception = record;
  wire_string(wire, &exception->type);
  wire_u32(wire, &exception->site);
}

void wire_tally(struct wire *wire, void *record) {
  struct tally_record *tally = record;
  wire_u32(wire, &tally->cause);
  wire_u32(wire, &tally->finding);
  wire_u64(wire, &tally->count);
  wire_u64(wire, &tally->last_step);
  wire_bool(wire, &tally->escaped);
  wire_string(wire, &tally->scope);
  if (wire_has_ended(wire))
    return;
  wire_string(wire, &tally->rule);
  wire_string(wire, &tally->reason);
  wire_bool(wire, &tally->was_sent);
  if (!tally->was_sent)
    return;
  wire_u64(wire, &tally->sent.first_step);
  wire_u64(wire, &tally->sent.last_step);
  wire_string(wire, &tally->sent.group);
  wire_u64(wire, &tally->sent.first_sequence);
  wire_u64(wire, &tally->sent.last_sequence);
}

#define TOTALS_FIELDS (sizeof(struct totals) / sizeof(uint64_t))

void totals_copy(struct totals *to, const struct totals *from) {
  for (size_t i = 0; i < TOTALS_FIELDS; i++)
    ((_Atomic uint64_t *)to)[i] = ((const _Atomic uint64_t *)from)[i];
}

void wire_totals(struct wire *wire, void *record) {
  _Atomic uint64_t *fields = record;
  for (size_t i = 0; i < TOTALS_FIELDS; i++) {
    uint64_t value = fields[i];
    wire_u64(wire, &value);
    fields[i] = value;
  }
}

void wire_step(struct wire *wire, void *record) {
  struct step_record *step = record;
  wire_u64(wire, &step->step);
  wire_u64(wire, &step->start_ns);
  wire_u64(wire, &step->duration_ns);
  wire_u64(wire, &step->ops);
  for (int phase = 0; phase < PHASE_COUNT; phase++)
    wire_u64(wire, &step->phase_ns[phase]);
  wire_u64(wire, &step->bad_outputs);
  wire_bool(wire, &step->has_loss);
  if (step->has_loss)
    wire_double(wire, &step->loss);
}

void wire_symbol(struct wire *wire, void *record) {
  struct symbol_record *symbol = record;
  wire_frame(wire, &symbol->raw);
  wire_stack(wire, &symbol->resolved);
}

void wire_device_total(struct wire *wire, void *record) {
  struct device_total_record *total = record;
  WIRE_BOUNDED(wire, total->id, DEVICE_MAX_TOTALS - 1);
  WIRE_BOUNDED(wire, total->kind, DEVICE_RELEASE);
  wire_u32(wire, &total->name);
  wire_u32(wire, &total->op);
  wire_u32(wire, &total->site);
  wire_u64(wire, &total->calls);
  wire_u64(wire, &total->bytes);
  wire_u64(wire, &total->timed);
  wire_u64(wire, &total->device_ns);
}

void wire_shortage(struct wire *wire, void *record) {
  struct shortage_record *shortage = record;
  wire_u64(wire, &shortage->step);
  wire_u64(wire, &shortage->op_id);
  wire_u64(wire, &shortage->bytes);
  wire_u32(wire, &shortage->op);
  wire_u32(wire, &shortage->site);
  WIRE_BOUNDED(wire, shortage->device, DEVICE_OTHER);
  wire_u32(wire, &shortage->device_index);
}

void wire_failed_check(struct wire *wire, void *record) {
  struct failed_check_record *check = record;
  wire_u64(wire, &check->step);
  wire_u32(wire, &check->site);
  wire_string(wire, &check->text);
}
