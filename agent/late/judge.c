#include "agent/late/judge.h"

#include "agent/blame/blame.h"
#include "agent/blame/needed.h"
#include "agent/late/habits.h"
#include "agent/life.h"
#include "agent/marks.h"
#include "agent/storages.h"
#include "agent/trace/writer.h"

static void mark_examined(struct agent_op *op) {
  for (struct agent_view *input = op->inputs; input < op->inputs + op->input_count; input++) {
    const struct digest *digest = input->notes.digest;
    if (!digest->is_examined || !view_is_float(input))
      continue;
    input->notes.marks |= VIEW_SCANNED;
    input->notes.knowledge = KNOWN_MEASURED;
    input->notes.classes = census_classes(&digest->census);
    input->notes.bad_count = census_bad(&digest->census);
  }
}

static bool needs_blame(const struct agent_op *op) {
  for (uint32_t i = 0; i < op->output_count; i++)
    if (!(op->outputs[i].flags & AGENT_VIEW_ALIAS) && output_needs_blame(op, &op->outputs[i]))
      return true;
  return saving_needs_blame(op);
}

static enum agent_verdict judge_sink(enum agent_sink_kind kind, struct agent_op *reader) {
  struct agent_view *view = reader->inputs;
  if (kind == AGENT_SINK_LOSS_SCALE)
    return blame_loss_scale(reader, view);
  if (kind == AGENT_SINK_LOSS)
    marks_note_loss(view);
  return view->notes.classes ? blame_sink(kind, reader, view) : AGENT_GO_ON;
}

static enum agent_verdict judge_op(struct entry *entry) {
  struct agent_op *op = &entry->op;
  uint64_t bad_outputs = 0;
  for (uint32_t i = 0; i < entry->batch.order_count; i++)
    habits_learn(op, &entry->batch.orders[i]);
  enum agent_verdict verdict = needs_blame(op) ? blame_outputs(op) : AGENT_GO_ON;
  for (uint32_t i = 0; i < entry->batch.order_count; i++) {
    const struct agent_view *output = entry->batch.orders[i].subject;
    bad_outputs += output->notes.classes != 0;
    if (output->notes.knowledge && life_traces_step(op->step))
      write_verdict(op->id, output - op->outputs, output);
  }
  if (bad_outputs)
    marks_note_bad_outputs(bad_outputs);
  return verdict;
}

static enum agent_verdict judge_operands(struct entry *entry) {
  struct agent_op *op = &entry->op;
  mark_examined(op);
  /* A kernel that asserts on a NaN takes the device down, which is all that the program sees. */
  if (entry->batch.has_failed) {
    blame_refusal(op);
    return AGENT_GO_ON;
  }
  if (entry->kind == ENTRY_OP)
    return judge_op(entry);
  if (entry->kind == ENTRY_SINK)
    return judge_sink(entry->sink, op);
  if (op->inputs->notes.classes)
    blame_input(op, op->inputs);
  return AGENT_GO_ON;
}

static void forget(const struct agent_storage *storage) {
  if (lineage_may_hold(storage))
    blame_free(storage);
}

enum agent_verdict judge_entry(struct entry *entry) {
  if (entry->kind == ENTRY_STEP)
    marks_write_step(&entry->step);
  if (entry->kind == ENTRY_FORGET)
    forget(&entry->forgotten);
  if (entry->kind == ENTRY_STEP || entry->kind == ENTRY_FORGET)
    return AGENT_GO_ON;
  if (entry->batch.board)
    scanner_read(&entry->batch);
  enum agent_verdict verdict = judge_operands(entry);
  if (entry->batch.board)
    scanner_release(&entry->batch);
  const struct agent_op *op = &entry->op;
  for (const struct agent_view *input = op->inputs; input < op->inputs + op->input_count; input++)
    if (input->device == DEVICE_CPU && input->notes.classes)
      forget(&input->storage); /* a stand-in */
  return verdict;
}
