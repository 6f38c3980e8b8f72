#include "agent/events/sinks.h"

#include "agent/base/lifecycle.h"
#include "agent/base/recording.h"
#include "agent/events/hosts.h"
#include "agent/events/judge.h"
#include "agent/events/late.h"
#include "agent/events/measure.h"
#include "agent/events/plan.h"
#include "agent/events/replay.h"
#include "agent/tensor/view.h"
#include "agent/trace/clock.h"

#include <string.h>

/* The last scaled loss, which was checked before it was scaled. */
static AGENT_THREAD_LOCAL struct agent_storage scaled_loss;

static enum agent_action check(enum agent_sink_kind kind, const struct agent_op *reader,
                               struct agent_view *view) {
  plan_recall(view);
  if (!plan_can_scan(view) ||
      (kind == AGENT_SINK_LOSS && same_storage(&view->storage, &scaled_loss)))
    return AGENT_GO_ON;
  bool is_checked = sink_is_a_use(kind) ? settings.scans_all : settings.check_mode != CHECK_OFF;
  /* These are small or rare, and too important to take on trust. */
  bool is_trusted = view->notes.knowledge && kind != AGENT_SINK_LOSS && kind != AGENT_SINK_CHECK &&
                    kind != AGENT_SINK_STORED;
  if (device_is_late(view->device))
    return is_checked && !is_trusted ? late_sink(kind, reader, view) : AGENT_GO_ON;
  if (is_checked && !is_trusted && !measure_now(NULL, view))
    measure_catch_up(view);
  return judge_sink(kind, reader, view);
}

enum agent_action agent_sink(enum agent_sink_kind kind, struct agent_op *reader) {
  if (replay_has_op(reader) &&
      !(kind == AGENT_SINK_LOSS_TERM && reader->type.traits & AGENT_OP_IN_REPLAY))
    return AGENT_GO_ON;
  if (kind == AGENT_SINK_FAILED && reader->replay)
    return replay_failed_region(reader);
  lifecycle_start();
  hosts_note(reader->host);
  struct agent_op op = {.host = reader->host,
                        .type = reader->type,
                        .forward = reader->forward,
                        .phase = reader->phase,
                        .site = reader->site,
                        .scope = reader->scope,
                        .context = reader->context,
                        .inputs = reader->inputs,
                        .input_count = reader->input_count,
                        .id = last_op_id(),
                        .step = process_totals->steps,
                        .started_ns = trace_now()};
  enum agent_action action = AGENT_GO_ON;
  for (struct agent_view *view = op.inputs; view < op.inputs + op.input_count; view++)
    if (check(kind, &op, view) == AGENT_STOP)
      action = AGENT_STOP;
  return action;
}

static bool is_known_moderate(const struct agent_view *view) {
  return !view_is_float(view) || !view_elements(view) || view_is_moderate(view) ||
         view->notes.flags & STORAGE_MODERATE;
}

bool agent_are_moderate(struct agent_op *reader) {
  struct agent_view *views = reader->inputs, *end = views + reader->input_count;
  bool needs_probe = false;
  for (struct agent_view *view = views; view < end; view++) {
    plan_recall(view);
    if (is_known_moderate(view) || !plan_can_scan(view))
      continue;
    view->notes.flags |= device_is_late(view->device) ? VIEW_TO_SCAN : 0;
    needs_probe |= device_is_late(view->device);
    if (!device_is_late(view->device))
      measure_now(NULL, view);
  }
  struct agent_op probe = *reader;
  probe.outputs = views;
  probe.output_count = reader->input_count;
  if (needs_probe)
    late_probe_outputs(&probe, NULL);
  while (views < end && is_known_moderate(views))
    views++;
  return views == end;
}

/* Scalers that people write themselves multiply the loss by a large power of two. This reads bits,
 * since comparing a NaN could raise the host's flags. */
static bool is_large_power_of_two(const double *number) {
  enum { FRACTION_BITS = 52, BIAS = 1023, LEAST = BIAS + 7, NOT_FINITE = 2047 };
  uint64_t bits;
  memcpy(&bits, number, sizeof bits);
  uint64_t exponent = bits >> FRACTION_BITS;
  return bits << (64 - FRACTION_BITS) == 0 && exponent >= LEAST && exponent < NOT_FINITE;
}

enum agent_action sinks_check_product(struct agent_op *op) {
  if (op->input_count == 1 && op->scalar_count == 1 && op->type.traits & AGENT_OP_SAVES &&
      is_large_power_of_two(op->scalars) && view_elements(op->inputs) == 1)
    op->type.traits |= AGENT_OP_SCALES_LOSS;
  if (op->input_count != 2 || op->inputs[1].role != AGENT_ROLE_LOSS_SCALE || !op->output_count)
    return AGENT_GO_ON;
  op->type.traits |= AGENT_OP_SCALES_LOSS;
  struct agent_view loss = op->inputs[0];
  struct agent_op reader = *op;
  reader.inputs = &loss;
  reader.input_count = 1;
  enum agent_action action =
      view_elements(&loss) == 1 ? agent_sink(AGENT_SINK_LOSS, &reader) : AGENT_GO_ON;
  scaled_loss = op->outputs[0].storage;
  return action;
}

enum agent_action sinks_check_loss_scales(const struct agent_op *op) {
  enum agent_action action = AGENT_GO_ON;
  for (const struct agent_view *scale = op->outputs; scale < op->outputs + op->output_count;
       scale++) {
    if (scale->notes.role != AGENT_ROLE_LOSS_SCALE || !settings.scans_all || !plan_can_scan(scale))
      continue;
    if ((device_is_late(scale->device) ? late_loss_scale : judge_loss_scale)(op, scale) ==
        AGENT_STOP)
      action = AGENT_STOP;
  }
  return action;
}

enum agent_action sinks_check_dropped_updates(const struct agent_op *op) {
  bool has_harm = false;
  for (uint32_t i = 0; i < op->output_count && settings.scans_all; i++)
    if (op->outputs[i].notes.role == AGENT_ROLE_DROPPED_UPDATES)
      has_harm |= blame_dropped_updates(op, &op->outputs[i]);
  return has_harm ? findings_publish(true) : AGENT_GO_ON;
}

bool agent_is_finite(const struct agent_view *view) {
  uint32_t absmax;
  return !view_is_float(view) || !view_is_readable(view) || scan_is_finite(view, &absmax);
}
