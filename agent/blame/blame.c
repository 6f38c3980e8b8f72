#include "agent/blame/blame.h"

#include "agent/base/locks.h"
#include "agent/base/names.h"
#include "agent/base/recording.h"
#include "agent/blame/causes.h"
#include "agent/blame/copies.h"
#include "agent/blame/excuses.h"
#include "agent/blame/held.h"
#include "agent/blame/hops.h"
#include "agent/blame/inherit.h"
#include "agent/blame/lineage.h"
#include "agent/blame/needed.h"
#include "agent/blame/origin.h"
#include "agent/blame/outbox.h"
#include "agent/blame/outcomes.h"
#include "agent/blame/pending.h"
#include "agent/blame/precedence.h"
#include "agent/blame/reach.h"
#include "agent/blame/stall.h"
#include "agent/blame/state.h"
#include "agent/blame/uses.h"
#include "agent/tensor/roles.h"
#include "agent/tensor/scan.h"
#include "agent/tensor/storages.h"
#include "agent/tensor/view.h"

/* harms_posted when this thread took the lock. */
static AGENT_THREAD_LOCAL uint64_t harms_before;

/* Returns false if a hook's callback has run an op, which is then not judged. */
static bool enter_now(void) {
  if (lock_any_held())
    return false;
  lock_take(LOCK_BLAME);
  blame.now = (struct moment){process_totals->steps, last_op_id()};
  harms_before = blame.outbox.harms_posted;
  return true;
}

static bool enter(const struct agent_op *op) {
  if (op->host->native_sites && !lock_any_held())
    sites_prepare_to_unwind();
  if (!enter_now())
    return false;
  if (op->is_late)
    blame.now = (struct moment){op->step, op->id};
  return true;
}

static bool leave(void) {
  bool has_harm = blame.outbox.harms_posted != harms_before;
  lock_drop(LOCK_BLAME);
  return has_harm;
}

static struct census count_view(struct agent_view *view) {
  struct census census;
  scan_census(view, &census);
  scan_note_census(view, &census);
  return census;
}

static const struct trail *guiltier(const struct trail *a, const struct trail *b) {
  if (!a || !a->origin)
    return b && b->origin ? b : NULL;
  return b && b->origin && origin_outranks(b->origin, a->origin) ? b : a;
}

static const struct trail *trail_of_view(const struct agent_op *op, const struct agent_view *view) {
  unsigned classes = view->notes.classes;
  /* Finding one trail may add a taint and move others, so both are looked up again. */
  inherit_input(op, view, first_class(classes));
  const struct trail *inf =
      classes & VALUE_INF ? inherit_input(op, view, first_class(classes & VALUE_INF)) : NULL;
  return guiltier(classes & VALUE_NAN ? inherit_input(op, view, VALUE_NAN) : NULL, inf);
}

bool blame_input(const struct agent_op *op, struct agent_view *input) {
  if (!enter(op))
    return false;
  count_view(input);
  if (input->notes.classes && settings.scans_all)
    trail_of_view(op, input);
  return leave();
}

static struct taint taint_of_origin(struct origin *origin, unsigned classes) {
  return (struct taint){
      .classes = classes, .nan.origin = origin, .inf.origin = origin_retain(origin)};
}

static struct taint taint_of_unknown_origin(const struct agent_op *op,
                                            const struct agent_view *view,
                                            const struct census *census) {
  struct sighting sighting = {view, census, first_class(view->notes.classes), false, false};
  return taint_of_origin(origin_of_sighting(op, ORIGIN_UNKNOWN, &sighting), view->notes.classes);
}

static enum sink sink_of_output(const struct agent_view *output) {
  return settings.check_mode == CHECK_STRICT ? SINK_STRICT
         : updates_state(output)             ? SINK_STATE
         : output->flags & AGENT_VIEW_RESULT ? SINK_RESULT
                                             : SINK_NONE;
}

static void note_if_metric(struct taint *taint, const struct agent_view *output) {
  taint->nan.in_metric |= output->notes.role == AGENT_ROLE_METRIC;
  taint->inf.in_metric |= output->notes.role == AGENT_ROLE_METRIC;
}

static void follow_output(const struct agent_op *op, struct agent_view *output) {
  struct census census = count_view(output);
  if (!output->notes.classes) { /* another thread has written it since the scan */
    lineage_write(output, NULL);
    return;
  }
  struct taint taint = settings.scans_all ? inherit_output(op, output, &census)
                                          : taint_of_unknown_origin(op, output, &census);
  trail_note_row(&taint.nan, output);
  trail_note_row(&taint.inf, output);
  note_if_metric(&taint, output);
  const struct trail *trail = guiltier(&taint.nan, &taint.inf);
  enum sink sink = sink_of_output(output);
  bool is_harm = sink && reach((struct arrival){op, output, trail, sink, .is_output = true,
                                                .is_stored = updates_state(output)});
  if (trail && sink == SINK_RESULT && !is_harm)
    cause_mark_escaped(trail->origin);
  if (trail && op->phase == PHASE_BACKWARD && !trail->origin->is_mask) {
    trail_assign(&blame.values.last_backward, trail);
    blame.values.last_backward_step = op->step;
  }
  if (trail && op->host->copies_unseen && op->region != REGION_INSIDE && !trail->origin->is_mask)
    copies_note(output, &census, trail);
  lineage_write(output, &taint);
}

/* Memory that is not scanned may hold anything. Of what a collective writes, this process answers
 * for the kinds of value that it put in. */
static void note_unscanned_memory(const struct agent_op *op, const struct agent_view *output,
                                  const struct taint *sent) {
  bool is_received = output->flags & AGENT_VIEW_RECEIVED;
  enum origin_type type = is_received                          ? ORIGIN_RECEIVED
                          : output->flags & AGENT_VIEW_ENTERED ? ORIGIN_ENTERED
                                                               : ORIGIN_UNWRITTEN;
  struct taint taint = taint_of_origin(origin_of_memory(op, type), VALUE_NAN | VALUE_INF);
  /* A sum of Infs may be a NaN. */
  const struct trail *own_nan =
      sent->nan.origin || !sent->inf.origin || sent->inf.origin->is_mask ? &sent->nan : &sent->inf;
  if (is_received && own_nan->origin)
    trail_assign(&taint.nan, own_nan);
  if (is_received && sent->inf.origin)
    trail_assign(&taint.inf, &sent->inf);
  lineage_write(output, &taint);
}

static struct taint note_contribution(const struct agent_op *op) {
  struct taint sent = inherit_inputs(op);
  struct trail *trails[] = {&sent.nan, &sent.inf};
  for (size_t i = 0; i < ARRAY_LENGTH(trails); i++) {
    if (!trails[i]->origin)
      continue;
    cause_mark_sent(trails[i]->origin, &op->collective);
    trail_add_hop(trails[i],
                  (struct hop){.op = op->type.name, .site = op->site, .phase = op->phase});
  }
  return sent;
}

/* A device's copy to the CPU may be read there, or by a queued op, so it is noted for both. */
static void note_opaque(const struct agent_op *op, const struct agent_view *output) {
  struct agent_view views[] = {*output, *output};
  views[1].storage = storage_in_queue(output->storage);
  for (int i = 0; i < (output->dtype == DTYPE_CONTAINER ? 1 : 2); i++) {
    struct taint taint = inherit_container(op, output);
    lineage_write(&views[i], taint.classes ? &taint : NULL);
  }
}

static void note_derived(const struct agent_op *op, const struct agent_view *output) {
  struct taint taint = inherit_selection(op, output);
  note_if_metric(&taint, output);
  lineage_write(output, taint.classes ? &taint : NULL);
}

bool blame_outputs(const struct agent_op *op) {
  if (!enter(op))
    return false;
  if (blame.progress.last_update_op == op->id)
    held_review(HELD_UPDATE);
  if (op->type.traits & AGENT_OP_USES_VALUES && op->input_count && settings.scans_all)
    uses_note_op(op);
  if (op->type.traits & AGENT_OP_SAVES)
    inherit_into_saved(op);
  struct taint sent = op->collective.kind ? note_contribution(op) : (struct taint){0};
  /* Clean outputs come last: they may have overwritten an input that a bad one needs to blame. */
  for (struct agent_view *output = op->outputs; output < op->outputs + op->output_count; output++)
    if (output->notes.classes)
      follow_output(op, output);
  for (struct agent_view *output = op->outputs; output < op->outputs + op->output_count; output++) {
    if (output->notes.classes || output->flags & AGENT_VIEW_ALIAS)
      continue;
    if (output->notes.flags & VIEW_DERIVED)
      note_derived(op, output);
    else if (is_opaque(op, output))
      note_opaque(op, output);
    else if (is_unscanned_memory(output))
      note_unscanned_memory(op, output, &sent);
    else if (lineage_may_hold(&output->storage))
      lineage_write(output, NULL);
  }
  taint_release(&sent);
  held_note_outputs(op);
  return leave();
}

/* With only sinks scanned, all that is known is the op that wrote the view. */
static void reach_with_unknown_origin(struct arrival arrival, const struct census *census) {
  static const struct agent_host no_callbacks = {.name = ""};
  const struct agent_view *view = arrival.view;
  struct agent_op writer = *arrival.op;
  if (view->notes.producer_name) {
    writer.host = &no_callbacks;
    writer.type = (struct agent_op_type){.name = view->notes.producer_name};
    writer.site = view->notes.producer_site;
  }
  writer.type.traits &= ~AGENT_OP_SCALES_LOSS;
  struct taint taint = taint_of_unknown_origin(&writer, view, census);
  arrival.trail = &taint.nan;
  reach(arrival);
  taint_release(&taint);
}

static void judge_use(enum agent_sink_kind kind, const struct agent_op *reader,
                      const struct agent_view *view, const struct trail *trail) {
  if (kind == AGENT_SINK_OUTPUT) {
    uses_note_read(reader, view, trail);
    return;
  }
  if (kind == AGENT_SINK_SHOWN) {
    uses_note_shown(reader, view, trail);
    return;
  }
  bool is_refused = kind == AGENT_SINK_FAILED
                        ? reader->type.traits & AGENT_OP_VALIDATES
                        : kind == AGENT_SINK_REFUSES_NAN && view->notes.classes & VALUE_NAN;
  if (!(is_refused && uses_note_failure(reader, view, trail)) && kind != AGENT_SINK_REFUSES_NAN)
    cause_mark_escaped(trail->origin);
}

bool blame_sink(enum agent_sink_kind kind, const struct agent_op *reader, struct agent_view *view) {
  static const enum sink sinks[] = {[AGENT_SINK_LOSS] = SINK_LOSS,
                                    [AGENT_SINK_LOSS_TERM] = SINK_LOSS,
                                    [AGENT_SINK_STATE] = SINK_STATE,
                                    [AGENT_SINK_STORED] = SINK_STATE,
                                    [AGENT_SINK_CHECK] = SINK_CHECK};
  if (!enter(reader))
    return false;
  struct census census = count_view(view);
  const struct trail *trail =
      view->notes.classes && settings.scans_all ? trail_of_view(reader, view) : NULL;
  if (sink_is_a_use(kind)) {
    if (trail && kind == AGENT_SINK_OUTPUT)
      copies_note(view, &census, trail);
    if (trail)
      judge_use(kind, reader, view, trail);
    return leave();
  }
  struct arrival arrival = {
      reader,
      view,
      trail,
      sinks[kind],
      .is_stored = kind == AGENT_SINK_STORED,
      .is_differentiated = kind == AGENT_SINK_LOSS ||
                           (kind == AGENT_SINK_LOSS_TERM && reader->type.traits & AGENT_OP_TAPED),
      .name = kind == AGENT_SINK_STORED ? reader->scope : 0};
  if (kind == AGENT_SINK_STATE)
    held_review(HELD_UPDATE);
  if (view->notes.classes && !settings.scans_all)
    reach_with_unknown_origin(arrival, &census);
  else
    reach(arrival);
  return leave();
}

/* A fused optimizer ends its step before the scale is updated, so that pass may be a step old. */
bool blame_loss_scale(const struct agent_op *reader, const struct agent_view *scale) {
  static const int64_t first[MAX_RANK];
  if (view_elements(scale) != 1 || !view_is_readable(scale) || !enter(reader))
    return false;
  const struct trail *carried = &blame.values.last_backward;
  stall_note_loss_scale(scan_element(scale, first));
  if (carried->origin && reader->step <= blame.values.last_backward_step + 1 &&
      scan_element(scale, first) < 1)
    outbox_post_harm(
        &(struct harm){.trail = *carried, .sink = SINK_LOSS_SCALE, .moment = blame.now});
  return leave();
}

bool blame_dropped_updates(const struct agent_op *reader, const struct agent_view *count) {
  static const int64_t first[MAX_RANK];
  if (view_elements(count) != 1 || !view_is_readable(count) || !enter(reader))
    return false;
  stall_note_count(scan_element(count, first));
  return leave();
}

bool blame_match(const struct agent_op *op, const struct agent_view *view,
                 const struct census *census) {
  if (!enter(op))
    return false;
  unsigned classes = census_classes(census);
  struct sighting sighting = {view, census, classes ? first_class(classes) : 0, true, false};
  struct trail trail = {.origin = origin_of_sighting(op, ORIGIN_FILTER, &sighting)};
  if (trail.origin) {
    char note[512];
    struct text text = TEXT_OVER(note);
    text_addf(&text, "TFC_FILTER is %s", options_get()->filter);
    trail.origin->details.note = agent_name_of(note);
    outbox_post_harm(&(struct harm){.trail = trail, .sink = SINK_FILTER, .moment = blame.now});
  }
  origin_release(trail.origin);
  return leave();
}

bool blame_refusal(const struct agent_op *op) {
  if (!lineage_may_hold_input(op) || !enter(op))
    return false;
  for (const struct agent_view *input = op->inputs; input < op->inputs + op->input_count; input++) {
    const struct trail *trail = lineage_find(&input->storage, view_span(input), VALUE_NAN);
    if (trail && trail->origin->kind)
      judge_use(AGENT_SINK_FAILED, op, input, trail);
  }
  return leave();
}

bool blame_stand_in(const struct agent_op *op, const struct agent_view *input,
                    const struct agent_view *stand_in) {
  struct agent_view counted = *input;
  if (!enter(op))
    return false;
  count_view(&counted);
  struct taint taint = inherit_as_it_is(op, &counted);
  lineage_write(stand_in, &taint);
  return leave();
}

bool blame_giving_up(agent_name how, uint64_t time_ns) {
  if (!enter_now())
    return false;
  uses_note_giving_up(how, time_ns);
  return leave();
}

bool blame_conclude(void) {
  if (!enter_now())
    return false;
  pending_post_all();
  held_review(HELD_RUN_ENDS);
  blame.progress.last_backward_op = 0;
  return leave();
}

void blame_retire_findings(void) {
  if (!enter_now())
    return;
  blame.roots.retired = blame.roots.count;
  leave();
}

bool blame_step_ends(void) {
  if ((!blame.pending.count && !blame.held.count) || !enter_now())
    return false;
  pending_post_all();
  held_review(HELD_STEP_ENDS);
  return leave();
}

void blame_settle_outcomes(bool has_run_ended) {
  if (!blame.roots.awaits_outcome || !enter_now())
    return;
  outcomes_settle(has_run_ended);
  leave();
}

bool blame_finish(void) {
  if (!lock_take_within(LOCK_BLAME, 30))
    return false;
  blame.now = (struct moment){process_totals->steps, last_op_id()};
  pending_post_all();
  held_review(HELD_RUN_ENDS);
  stall_run_ends();
  causes_post_all();
  lock_drop(LOCK_BLAME);
  return true;
}

enum channel_state blame_of_channel(const struct agent_view *channel) {
  struct agent_storage queued = storage_in_queue(channel->storage);
  if (!enter_now())
    return CHANNEL_IS_CLEAN;
  const struct trail *trail = lineage_find(&channel->storage, view_span(channel), VALUE_NAN);
  trail = trail ? trail : lineage_find(&queued, view_span(channel), VALUE_NAN);
  enum channel_state state = !trail ? CHANNEL_IS_CLEAN
                             : trail->origin->finding || cause_root_of(trail->origin)
                                 ? CHANNEL_HAS_FINDING
                                 : CHANNEL_IS_BAD;
  leave();
  return state;
}

uint64_t blame_known_count(const struct agent_view *view, unsigned *classes) {
  *classes = 0;
  if (!lineage_may_hold(&view->storage) || !enter_now())
    return 0;
  uint64_t count = lineage_exact_count(view, classes);
  leave();
  return count;
}

void blame_forget(const struct agent_storage *storage) {
  if (!lineage_may_hold(storage) || !enter_now())
    return;
  lineage_forget(storage);
  copies_forget(storage);
  leave();
}

const _Atomic size_t *const agent_bad_tensor_count = &blame.values.taint_count;

bool agent_may_be_bad(const struct agent_view *view) {
  struct agent_storage queued = storage_in_queue(view->storage);
  return lineage_may_hold(&view->storage) || copies_hold_address(view->data) ||
         (settings.late_devices && lineage_may_hold(&queued));
}
