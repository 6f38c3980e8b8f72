/* The third stage of the pipeline: puts what has been measured through the blame rule. An op comes
 * here at once or from the queue, and is treated the same. */
#ifndef AGENT_EVENTS_JUDGE_H
#define AGENT_EVENTS_JUDGE_H

#include "agent/blame/blame.h"
#include "agent/blame/held.h"
#include "agent/blame/needed.h"
#include "agent/blame/surges.h"
#include "agent/events/step_summary.h"
#include "agent/explain/findings.h"
#include "agent/watch/frozen.h"
#include "agent/watch/spikes.h"

/* For an input that was scanned before its op. */
static inline void judge_input(const struct agent_op *op, struct agent_view *input) {
  if (input->notes.classes)
    findings_publish(blame_input(op, input));
}

ALWAYS_INLINE enum agent_action judge_outputs(const struct agent_op *op) {
  uint64_t bad_outputs = 0;
  bool needs_blame = inputs_need_blame(op), is_update = false;
  for (const struct agent_view *output = op->outputs; output < op->outputs + op->output_count;
       output++) {
    if (output->flags & AGENT_VIEW_ALIAS)
      continue;
    surges_note_output(op, output);
    bad_outputs += output->notes.classes != 0;
    needs_blame |= output_needs_blame(op, output);
    is_update |= output->notes.role == AGENT_ROLE_WEIGHT && view_is_float(output);
  }
  progress_note_op(op, is_update);
  needs_blame |= held_wants_review(is_update);
  if (bad_outputs)
    step_summary_add_bad_outputs(bad_outputs);
  return needs_blame ? findings_publish(blame_outputs(op)) : AGENT_GO_ON;
}

static inline enum agent_action judge_sink(enum agent_sink_kind kind, const struct agent_op *reader,
                                           struct agent_view *view) {
  if (kind == AGENT_SINK_LOSS) {
    step_summary_set_loss(view);
    spikes_note_loss(reader, view);
  }
  return view->notes.classes ? findings_publish(blame_sink(kind, reader, view)) : AGENT_GO_ON;
}

static inline enum agent_action judge_loss_scale(const struct agent_op *reader,
                                                 const struct agent_view *scale) {
  return findings_publish(blame_loss_scale(reader, scale));
}

/* Once all of the step's ops have been judged. */
static inline void judge_step(struct step_record *record) {
  findings_publish(blame_step_ends());
  blame_settle_outcomes(false);
  findings_publish(false);
  spikes_step_ends(record->step);
  frozen_step_ends(record->step);
  step_summary_write(record);
}

#endif
