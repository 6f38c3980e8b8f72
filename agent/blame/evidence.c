#include "agent/blame/evidence.h"

#include "agent/blame/state.h"
#include "agent/tensor/roles.h"
#include "agent/tensor/scan.h"
#include "agent/tensor/storages.h"
#include "common/settings/options.h"

#include <stdlib.h>
#include <string.h>

/* Counting so few bytes costs less than deciding not to. */
#define ALWAYS_COUNTED_BYTES 4096

bool operand_element(const struct agent_op *op, const struct agent_view *input,
                     const struct agent_view *output, const int64_t *index,
                     int64_t input_index[MAX_RANK], double *value) {
  if (!view_is_readable(input) || !view_broadcast_index(output, index, input, input_index) ||
      was_overwritten(op, input) || !scan_has_element(input, input_index))
    return false;
  *value = scan_element(input, input_index);
  return true;
}

void evidence_pin(struct evidence *evidence) {
  if (!evidence || !evidence->snapshot_bytes)
    return;
  *(evidence->older ? &evidence->older->newer : &blame.values.snapshots.oldest) = evidence->newer;
  *(evidence->newer ? &evidence->newer->older : &blame.values.snapshots.newest) = evidence->older;
  blame.values.snapshots.bytes -= evidence->snapshot_bytes;
  evidence->snapshot_bytes = 0;
}

void evidence_drop(struct evidence *evidence) {
  evidence_pin(evidence);
  for (uint32_t i = 0; evidence && i <= evidence->input_count; i++) {
    struct operand_evidence *operand =
        i < evidence->input_count ? &evidence->inputs[i] : &evidence->output;
    free(operand->snapshot);
    operand->snapshot = NULL;
  }
}

static void take_snapshot(struct evidence *evidence, struct operand_evidence *operand,
                          const struct agent_view *view) {
  uint64_t bytes = view_bytes(view), cap = options_get()->save_size;
  if (!cap || !scan_can_copy(view) || evidence->snapshot_bytes + bytes > cap)
    return;
  /* Room for two origins at the cap, so that one harmless birth cannot push out a harmful one. */
  while (blame.values.snapshots.oldest &&
         blame.values.snapshots.bytes + evidence->snapshot_bytes + bytes > 2 * cap)
    evidence_drop(blame.values.snapshots.oldest);
  operand->snapshot = malloc(bytes + 1);
  if (!operand->snapshot)
    return;
  scan_copy(view, operand->snapshot);
  evidence->snapshot_bytes += bytes + 1;
}

static void list_as_newest(struct evidence *evidence) {
  if (!evidence->snapshot_bytes)
    return;
  evidence->older = blame.values.snapshots.newest;
  *(blame.values.snapshots.newest ? &blame.values.snapshots.newest->newer
                                  : &blame.values.snapshots.oldest) = evidence;
  blame.values.snapshots.newest = evidence;
  blame.values.snapshots.bytes += evidence->snapshot_bytes;
}

static void note_identity(const struct agent_op *op, const struct agent_view *view,
                          struct operand_evidence *operand) {
  operand->facts.dtype = view->dtype;
  operand->facts.rank = view->rank <= MAX_RANK ? view->rank : 0;
  for (uint32_t axis = 0; axis < operand->facts.rank; axis++)
    operand->facts.shape[axis] = view->shape[axis];
  operand->name = name_of_tensor(op, view);
}

static void note_input(const struct agent_op *op, const struct agent_view *input,
                       const struct agent_view *output, struct evidence *evidence, bool thorough) {
  struct operand_evidence *operand = &evidence->inputs[evidence->input_count++];
  struct operand_facts *facts = &operand->facts;
  note_identity(op, input, operand);
  operand->position = input - op->inputs;
  operand->producer = input->notes.producer_name;
  operand->producer_site = input->notes.producer_site;
  operand->was_f16 = input->dtype == DTYPE_F16 || input->notes.flags & STORAGE_WAS_F16;
  if (was_overwritten(op, input))
    facts->keeping = KEPT_OVERWRITTEN;
  if (facts->keeping == KEPT_OVERWRITTEN || !view_is_readable(input))
    return;
  if (op->type.traits & AGENT_OP_ELEMENTWISE && evidence->output.facts.has_element)
    facts->has_element = operand_element(op, input, output, evidence->output.facts.index,
                                         facts->index, &facts->value);
  facts->counted = view_is_float(input) && (thorough || view_bytes(input) <= ALWAYS_COUNTED_BYTES);
  if (facts->counted)
    scan_census(input, &facts->census);
  if (thorough)
    take_snapshot(evidence, operand, input);
}

/* NULL if it is too long. */
static char *text_of_call(const struct agent_op *op) {
  static char buffer[WIRE_MAX_STRING];
  struct text json = TEXT_OVER(buffer);
  op->host->write_call(op, &json);
  return json.length && json.length + 1 < sizeof buffer ? strdup(buffer) : NULL;
}

struct evidence *evidence_gather(const struct agent_op *op, const struct sighting *sighting,
                                 int64_t *allowance) {
  const struct agent_view *bad = sighting->view, *inputs[FINDING_MAX_INPUTS];
  uint32_t input_count = 0;
  for (uint32_t i = 0; sighting->is_output && i < op->input_count; i++)
    if (input_count < FINDING_MAX_INPUTS && may_explain(op, &op->inputs[i], bad))
      inputs[input_count++] = &op->inputs[i];
  struct evidence *evidence =
      calloc(1, sizeof *evidence + input_count * sizeof(struct operand_evidence));
  if (!evidence)
    return NULL;

  struct operand_facts *facts = &evidence->output.facts;
  note_identity(op, bad, &evidence->output);
  facts->counted = true;
  facts->census = *sighting->census;
  facts->has_element = sighting->kind && scan_find(bad, sighting->kind, facts->index);
  if (facts->has_element)
    facts->value = scan_element(bad, facts->index);
  for (uint32_t i = 0; sighting->is_output && i < op->scalar_count && i < FINDING_MAX_SCALARS; i++)
    evidence->scalars[evidence->scalar_count++] = op->scalars[i];

  bool thorough = allowance && *allowance > 0;
  for (uint32_t i = 0; i < input_count; i++) {
    note_input(op, inputs[i], bad, evidence, thorough);
    if (thorough)
      *allowance -= (int64_t)view_bytes(inputs[i]);
  }
  if (thorough && sighting->is_output && op->host->write_call && !op->is_late)
    evidence->call = text_of_call(op);
  if (thorough) {
    take_snapshot(evidence, &evidence->output, bad);
    *allowance -= (int64_t)view_bytes(bad);
  }
  list_as_newest(evidence);
  return evidence;
}

void evidence_free(struct evidence *evidence) {
  evidence_drop(evidence);
  free(evidence ? evidence->call : NULL);
  free(evidence);
}
