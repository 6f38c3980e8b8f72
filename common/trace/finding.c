#include "common/trace/finding.h"

#include <string.h>

/* Version 2 had only this start of a note to say that a batch came from a worker. */
#define VERSION_2_WORKER_NOTE "a DataLoader worker sent this batch"

static void wire_census(struct wire *wire, struct census *census) {
  wire_u64(wire, &census->elements);
  wire_u64(wire, &census->nan);
  wire_u64(wire, &census->pos_inf);
  wire_u64(wire, &census->neg_inf);
  wire_u64(wire, &census->zero);
  wire_u64(wire, &census->negative);
  wire_double(wire, &census->finite_max);
}

static void wire_operand(struct wire *wire, struct finding_operand *operand) {
  struct operand_facts *facts = &operand->facts;
  WIRE_BOUNDED(wire, facts->dtype, DTYPE_COUNT - 1);
  WIRE_BOUNDED(wire, facts->rank, MAX_RANK);
  for (uint32_t i = 0; i < facts->rank; i++)
    wire_i64(wire, &facts->shape[i]);
  wire_bool(wire, &facts->counted);
  if (facts->counted)
    wire_census(wire, &facts->census);
  wire_bool(wire, &facts->has_element);
  if (facts->has_element) {
    for (uint32_t i = 0; i < facts->rank; i++)
      wire_i64(wire, &facts->index[i]);
    wire_double(wire, &facts->value);
  }
  WIRE_BOUNDED(wire, facts->keeping, KEPT_OVERWRITTEN);
  wire_string(wire, &operand->name);
  wire_string(wire, &operand->file);
  wire_string(wire, &operand->producer);
  wire_frame(wire, &operand->producer_source);
}

static void wire_hop(struct wire *wire, struct finding_hop *hop) {
  wire_string(wire, &hop->op);
  wire_string(wire, &hop->note);
  WIRE_BOUNDED(wire, hop->phase, PHASE_COUNT - 1);
  wire_u64(wire, &hop->omitted_before);
  wire_frame(wire, &hop->source);
}

static void wire_outcome_fields(struct wire *wire, struct outcome *outcome) {
  WIRE_BOUNDED(wire, outcome->kind, OUTCOME_POISONED);
  wire_u64(wire, &outcome->step);
  wire_string(wire, &outcome->name);
}

void wire_outcome(struct wire *wire, void *record) {
  struct outcome_record *later = record;
  wire_u32(wire, &later->finding);
  wire_outcome_fields(wire, &later->outcome);
  wire_bool(wire, &later->has_stalled);
}

static void leave_out_version_4(struct finding *finding) {
  finding->host = finding->call = "";
  for (uint32_t i = 0; i < finding->input_count; i++)
    finding->positions[i] = i;
  finding->sample = (struct guilty_sample){.files = ""};
  finding->epoch = finding->batch = 0;
}

void wire_finding(struct wire *wire, void *record) {
  struct finding *finding = record;
  wire_u32(wire, &finding->number);
  wire_u32(wire, &finding->cause);
  WIRE_BOUNDED(wire, finding->origin, ORIGIN_FROZEN);
  WIRE_BOUNDED(wire, finding->kind, VALUE_NEG_INF);
  WIRE_BOUNDED(wire, finding->phase, PHASE_COUNT - 1);
  wire_u64(wire, &finding->step);
  wire_u64(wire, &finding->op_id);
  wire_u64(wire, &finding->time_ns);
  wire_string(wire, &finding->op);
  wire_string(wire, &finding->forward_op);
  wire_string(wire, &finding->scope);
  wire_string(wire, &finding->note);
  wire_stack(wire, &finding->stack);

  wire_string(wire, &finding->fault);
  wire_string(wire, &finding->explanation);
  wire_string(wire, &finding->hint);
  WIRE_BOUNDED(wire, finding->culprit, FINDING_NO_CULPRIT);
  WIRE_BOUNDED(wire, finding->input_count, FINDING_MAX_INPUTS);
  for (uint32_t i = 0; i < finding->input_count; i++)
    wire_operand(wire, &finding->inputs[i]);
  wire_operand(wire, &finding->output);
  WIRE_BOUNDED(wire, finding->scalar_count, FINDING_MAX_SCALARS);
  for (uint32_t i = 0; i < finding->scalar_count; i++)
    wire_double(wire, &finding->scalars[i]);

  WIRE_BOUNDED(wire, finding->reached, SINK_SHOWN);
  wire_u64(wire, &finding->reached_step);
  wire_string(wire, &finding->sink_name);
  WIRE_BOUNDED(wire, finding->hop_count, FINDING_MAX_HOPS);
  for (uint32_t i = 0; i < finding->hop_count; i++)
    wire_hop(wire, &finding->path[i]);

  if (wire_has_ended(wire)) {
    leave_out_version_4(finding);
    finding->is_from_worker = starts_with(finding->note, VERSION_2_WORKER_NOTE);
    finding->group = "";
    finding->sequence = 0;
    finding->outcome = (struct outcome){.name = ""};
    return;
  }
  wire_bool(wire, &finding->is_from_worker);
  wire_string(wire, &finding->group);
  wire_u64(wire, &finding->sequence);
  wire_outcome_fields(wire, &finding->outcome);

  if (wire_has_ended(wire)) {
    leave_out_version_4(finding);
    return;
  }
  wire_string(wire, &finding->host);
  wire_string(wire, &finding->call);
  for (uint32_t i = 0; i < finding->input_count; i++)
    wire_u32(wire, &finding->positions[i]);
  wire_bool(wire, &finding->sample.has_row);
  wire_bool(wire, &finding->sample.has_index);
  wire_u64(wire, &finding->sample.row);
  wire_u64(wire, &finding->sample.index);
  wire_string(wire, &finding->sample.files);
  wire_u64(wire, &finding->epoch);
  wire_u64(wire, &finding->batch);
}

void wire_warning_note(struct wire *wire, void *record) {
  struct warning_note *note = record;
  wire_u32(wire, &note->warning);
  wire_string(wire, &note->text);
  wire_u64(wire, &note->count);
  wire_bool(wire, &note->is_withdrawn);
}

bool finding_same_cause(const struct finding *a, const struct finding *b) {
  const struct frame *a_source = stack_source(&a->stack), *b_source = stack_source(&b->stack);
  const struct frame *a_library = stack_library(&a->stack), *b_library = stack_library(&b->stack);
  bool same_op = !strcmp(a->op, b->op);
  if ((a->origin == ORIGIN_FILTER) != (b->origin == ORIGIN_FILTER) ||
      (a->origin == ORIGIN_RECEIVED) != (b->origin == ORIGIN_RECEIVED))
    return false;
  if (!frame_has_place(a_source) && !frame_has_place(b_source))
    return same_op && !strcmp(a->scope, b->scope);
  if (!frame_same_place(a_source, b_source) ||
      ((a_library || b_library) && !frame_same_place(a_library, b_library)))
    return false;
  /* One call of an optimizer is many ops. */
  return same_op || a->phase == PHASE_BACKWARD || b->phase == PHASE_BACKWARD ||
         (a->phase == PHASE_OPTIMIZER && b->phase == PHASE_OPTIMIZER);
}

void candidate_take_name(struct finding *finding) {
  const struct frame *frame = finding->stack.frames;
  if (is_set(finding->op) || !finding->stack.count)
    return;
  /* A C++ template's name can fill a screen. */
  bool is_readable = is_set(frame->function) && strlen(frame->function) <= 120;
  finding->op = is_readable              ? frame->function
                : is_set(finding->scope) ? finding->scope
                : is_set(frame->module)  ? base_name(frame->module)
                                         : "";
}
