#include "agent/blame/evidence.h"

#include "agent/scan/scan.h"
#include "agent/scan/view.h"
#include "agent/storages.h"
#include "common/settings/options.h"

#include <stdlib.h>
#include <string.h>

/* Counting so few bytes costs less than deciding not to. */
#define ALWAYS_COUNTED_BYTES 4096

static struct {
  struct evidence *oldest, *newest;
  size_t bytes;
} snapshots;

bool was_overwritten(const struct agent_op *op, const struct agent_view *input) {
  for (const struct agent_view *output = op->outputs; output < op->outputs + op->output_count;
       output++) {
    if (output->flags & AGENT_VIEW_ALIAS || !same_storage(&output->storage, &input->storage))
      continue;
    struct span written = view_span(output), read = view_span(input);
    if (written.start < read.end && read.start < written.end)
      return true;
  }
  return false;
}

bool operand_element(const struct agent_op *op, const struct agent_view *input,
                     const struct agent_view *output, const int64_t *index,
                     int64_t input_index[MAX_RANK], double *value) {
  if (!view_is_readable(input) || !view_broadcast_index(output, index, input, input_index) ||
      was_overwritten(op, input) || !scan_has_element(input, input_index))
    return false;
  *value = scan_element(input, input_index);
  return true;
}

static void drop_snapshots(struct evidence *evidence) {
  if (!evidence->snapshot_bytes)
    return;
  for (uint32_t i = 0; i <= evidence->input_count; i++) {
    struct witness *witness = i < evidence->input_count ? &evidence->inputs[i] : &evidence->output;
    free(witness->snapshot);
    witness->snapshot = NULL;
  }
  *(evidence->older ? &evidence->older->newer : &snapshots.oldest) = evidence->newer;
  *(evidence->newer ? &evidence->newer->older : &snapshots.newest) = evidence->older;
  snapshots.bytes -= evidence->snapshot_bytes;
  evidence->snapshot_bytes = 0;
}

static uint64_t view_bytes(const struct agent_view *view) {
  return view_elements(view) * dtype_info(view->dtype)->size;
}

static void take_snapshot(struct evidence *evidence, struct witness *witness,
                          const struct agent_view *view) {
  uint64_t bytes = view_bytes(view), cap = options_get()->save_size;
  if (!cap || !scan_can_copy(view) || evidence->snapshot_bytes + bytes > cap)
    return;
  /* Room for two origins at the cap, so that one harmless birth cannot push out a harmful one. */
  while (snapshots.oldest && snapshots.bytes + evidence->snapshot_bytes + bytes > 2 * cap)
    drop_snapshots(snapshots.oldest);
  witness->snapshot = malloc(bytes + 1);
  if (!witness->snapshot)
    return;
  scan_copy(view, witness->snapshot);
  evidence->snapshot_bytes += bytes + 1;
}

static void enlist(struct evidence *evidence) {
  if (!evidence->snapshot_bytes)
    return;
  evidence->older = snapshots.newest;
  *(snapshots.newest ? &snapshots.newest->newer : &snapshots.oldest) = evidence;
  snapshots.newest = evidence;
  snapshots.bytes += evidence->snapshot_bytes;
}

static void note_identity(const struct agent_op *op, const struct agent_view *view,
                          struct witness *witness) {
  witness->facts.dtype = view->dtype;
  witness->facts.rank = view->rank <= MAX_RANK ? view->rank : 0;
  for (uint32_t axis = 0; axis < witness->facts.rank; axis++)
    witness->facts.shape[axis] = view->shape[axis];
  witness->name = op->host->name_tensor ? op->host->name_tensor(op, view) : 0;
}

static void note_input(const struct agent_op *op, const struct agent_view *input,
                       const struct agent_view *output, struct evidence *evidence, bool thorough) {
  struct witness *witness = &evidence->inputs[evidence->input_count++];
  struct operand_facts *facts = &witness->facts;
  note_identity(op, input, witness);
  witness->producer = input->notes.producer_name;
  witness->producer_site = input->notes.producer_site;
  witness->was_f16 = input->dtype == DTYPE_F16 || input->notes.marks & STORAGE_WAS_F16;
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
    take_snapshot(evidence, witness, input);
}

struct evidence *evidence_gather(const struct agent_op *op, const struct sighting *sighting,
                                 int64_t *allowance) {
  const struct agent_view *bad = sighting->view, *inputs[FINDING_MAX_INPUTS];
  uint32_t input_count = 0;
  for (uint32_t i = 0; sighting->is_output && i < op->input_count; i++)
    if (input_count < FINDING_MAX_INPUTS && may_explain(op, &op->inputs[i], bad))
      inputs[input_count++] = &op->inputs[i];
  struct evidence *evidence = calloc(1, sizeof *evidence + input_count * sizeof(struct witness));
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
  if (thorough) {
    take_snapshot(evidence, &evidence->output, bad);
    *allowance -= (int64_t)view_bytes(bad);
  }
  enlist(evidence);
  return evidence;
}

void evidence_free(struct evidence *evidence) {
  if (evidence)
    drop_snapshots(evidence);
  free(evidence);
}

void evidence_abandon_all(void) {
  memset(&snapshots, 0, sizeof snapshots);
}
