#include "agent/blame/uses.h"

#include "agent/blame/causes.h"
#include "agent/blame/copies.h"
#include "agent/blame/held.h"
#include "agent/blame/hops.h"
#include "agent/blame/inherit.h"
#include "agent/blame/origin.h"
#include "agent/blame/outbox.h"
#include "agent/blame/reach.h"
#include "agent/blame/stall.h"
#include "agent/tensor/view.h"

#include <string.h>

/* A program that gives up this soon after looking at a bad value does so because of it. The time
 * allows for an interpreter's shutdown. */
#define MOST_OPS_TO_GIVE_UP 8
#define MOST_NS_TO_GIVE_UP 5000000000U

static void note_examined(const struct agent_op *op, const struct trail *trail) {
  if (trail->origin->is_mask)
    return;
  trail_assign(&blame.values.examined.trail, trail);
  blame.values.examined.op_id = op->id;
  blame.values.examined.time_ns = op->started_ns;
}

static void add_reader(struct trail *trail, const struct agent_op *op) {
  trail_add_hop(trail, (struct hop){.op = op->type.name, .site = op->site, .phase = op->phase});
}

static bool reach_output(const struct agent_op *op, const struct agent_view *view,
                         struct trail trail) {
  if (!trail.in_model || trail.in_gradients || trail.in_metric)
    return false;
  add_reader(&trail, op);
  bool is_harm = reach((struct arrival){op, view, &trail, .sink = SINK_OUTPUT});
  held_review(HELD_SINK);
  return is_harm;
}

void uses_note_read(const struct agent_op *reader, const struct agent_view *view,
                    const struct trail *trail) {
  bool is_number = view_elements(view) == 1;
  bool is_loss = is_number && trail->in_loss && !trail->in_gradients && !trail->in_metric;
  if (is_loss ? !reach((struct arrival){reader, view, trail, .sink = SINK_LOSS})
              : !reach_output(reader, view, *trail))
    cause_mark_escaped(trail->origin);
  if (trail->training_op_id || trail->in_model)
    note_examined(reader, trail);
  if (is_number) {
    stall_note_refusal(trail, false);
    inherit_into_number(reader, trail, view->notes.classes);
  }
}

/* An array of logarithms may well hold -Inf. */
void uses_note_shown(const struct agent_op *reader, const struct agent_view *view,
                     const struct trail *trail) {
  bool is_refused = reader->type.traits & AGENT_OP_VALIDATES;
  bool is_log_of_zero = trail->origin->kind == VALUE_NEG_INF && view_elements(view) > 1 &&
                        view->notes.classes == VALUE_NEG_INF;
  if (trail->origin->type != ORIGIN_BIRTH)
    return;
  bool is_doubtful =
      trail->may_be_missing || (trail->is_guessed && !(view->notes.classes & VALUE_NAN));
  if (!is_doubtful && (is_refused || !(blame.has_framework || is_log_of_zero)))
    reach((struct arrival){reader, view, trail, is_refused ? SINK_ERROR : SINK_SHOWN,
                           .name = reader->type.name});
  else
    cause_mark_escaped(trail->origin);
}

static void note_test(const struct agent_op *op, const struct trail *trail) {
  copies_note_test(trail->origin);
  if (op->host->is_library)
    return;
  bool is_loss = view_elements(op->inputs) == 1 && trail->training_op_id && !trail->in_gradients;
  note_examined(op, trail);
  if (is_loss && !(trail->origin->op.traits & AGENT_OP_SCALES_LOSS))
    cause_mark_escaped(trail->origin);
  if (is_loss || trail->in_gradients)
    stall_note_refusal(trail, true);
}

/* Clamping to a small bound gives what exact arithmetic would. Clamping to the largest number of
 * the type, as T5 does in float16, only hides that the value is wrong. */
static bool hides_overflow(const struct agent_op *op, const struct origin *origin) {
  float absmax = 0;
  if (op->output_count)
    memcpy(&absmax, &op->outputs->notes.absmax, sizeof absmax);
  return absmax > 0 && !op->outputs->notes.classes &&
         absmax > 0.9 * dtype_info(op->outputs->dtype)->largest && origin->type == ORIGIN_BIRTH &&
         blame.is_overflow(origin);
}

void uses_note_op(const struct agent_op *op) {
  struct taint taint = inherit_inputs(op);
  const struct trail *trail = taint.nan.origin ? &taint.nan : &taint.inf;
  uint32_t traits = op->type.traits;
  if (trail->origin && op->region != REGION_INSIDE) {
    struct agent_view values = *op->inputs;
    values.notes.classes = taint.classes;
    if (traits & AGENT_OP_TESTS)
      note_test(op, trail);
    else if (traits & AGENT_OP_DECIDES || hides_overflow(op, trail->origin))
      reach_output(op, &values, *trail);
  }
  taint_release(&taint);
}

bool uses_note_failure(const struct agent_op *op, const struct agent_view *view,
                       const struct trail *trail) {
  if (trail->origin->is_mask && trail->origin->kind != VALUE_NAN)
    return false;
  return reach((struct arrival){op, view, trail, SINK_ERROR, .name = op->type.name});
}

void uses_note_giving_up(agent_name how, uint64_t time_ns) {
  __typeof__(blame.values.examined) *last = &blame.values.examined;
  if (how && last->op_id && blame.now.op_id <= last->op_id + MOST_OPS_TO_GIVE_UP &&
      time_ns <= last->time_ns + MOST_NS_TO_GIVE_UP) {
    held_review(HELD_SINK);
    outbox_post_harm(&(struct harm){
        .trail = last->trail, .sink = SINK_ERROR, .sink_name = how, .moment = blame.now});
  }
  last->op_id = 0;
}
