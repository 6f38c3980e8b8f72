#include "agent/blame/blame.h"

#include "agent/blame/candidates.h"
#include "agent/blame/causes.h"
#include "agent/blame/evidence.h"
#include "agent/blame/findings.h"
#include "agent/blame/held.h"
#include "agent/blame/inherit.h"
#include "agent/blame/needed.h"
#include "agent/locks.h"
#include "agent/scan/scan.h"
#include "agent/storages.h"
#include "symbolize/capture.h"

#include <string.h>

/* What the latest backward pass carried, which a loss scaler may be hiding. */
static struct trail last_backward;
static uint64_t last_backward_step;

/* Returns false if a hook's callback has run an op, which is then not judged. */
static bool enter(const struct agent_op *op) {
  if (lock_any_held())
    return false;
  if (op && op->host->native_sites && !capture_prepare())
    agent_unwatched("the callers of native code", capture_remedy());
  lock_take(LOCK_BLAME);
  blame_moment = op && op->is_late ? (struct moment){op->step, op->id}
                                   : (struct moment){trace_totals->steps, life_last_op_id()};
  return true;
}

static struct census count_view(struct agent_view *view) {
  struct census census;
  scan_census(view, &census);
  view->notes.classes = census_classes(&census);
  view->notes.bad_count = census_bad(&census);
  view->notes.knowledge = KNOWN_MEASURED;
  uint64_t bits;
  memcpy(&bits, &census.finite_max, sizeof bits);
  view->notes.absmax = dtype_float32_bits(DTYPE_F64, bits);
  return census;
}

static const struct trail *guiltier(const struct trail *a, const struct trail *b) {
  if (!a || !a->origin)
    return b && b->origin ? b : NULL;
  return b && b->origin && origin_outranks(b->origin, a->origin) ? b : a;
}

static const struct trail *trail_of_view(const struct agent_op *op, const struct agent_view *view) {
  unsigned classes = view->notes.classes;
  /* Finding one trail may add a stain and move others, so both are looked up again. */
  inherit_input(op, view, first_class(classes));
  const struct trail *inf =
      classes & VALUE_INF ? inherit_input(op, view, first_class(classes & VALUE_INF)) : NULL;
  return guiltier(classes & VALUE_NAN ? inherit_input(op, view, VALUE_NAN) : NULL, inf);
}

void blame_input(const struct agent_op *op, struct agent_view *input) {
  if (!enter(op))
    return;
  count_view(input);
  if (input->notes.classes && settings.scans_all)
    trail_of_view(op, input);
  lock_drop(LOCK_BLAME);
}

static enum agent_verdict reach(const struct trail *trail, enum sink sink,
                                const struct agent_op *op, const struct agent_view *view) {
  if (!trail)
    return AGENT_GO_ON;
  bool is_named = sink == SINK_STATE && op->host->name_tensor;
  agent_name name = is_named ? op->host->name_tensor(op, view) : 0;
  if (sink == SINK_STATE && held_take(op, trail, name))
    return AGENT_GO_ON;
  /* The root cause goes first. */
  if (!held_may_follow(trail->origin))
    held_release();
  enum agent_verdict verdict = findings_reach(trail, sink, name);
  if (sink == SINK_LOSS)
    held_release();
  return verdict;
}

static struct stain stain_of_origin(struct origin *origin, unsigned classes) {
  return (struct stain){
      .classes = classes, .nan.origin = origin, .inf.origin = origin_retain(origin)};
}

static struct stain stain_of_unknown_origin(const struct agent_op *op,
                                            const struct agent_view *view,
                                            const struct census *census) {
  struct sighting sighting = {view, census, first_class(view->notes.classes), false, false};
  return stain_of_origin(origin_of_sighting(op, ORIGIN_UNKNOWN, &sighting), view->notes.classes);
}

static bool is_old_value(const struct agent_view *input, const struct agent_view *output) {
  bool in_place = same_storage(&input->storage, &output->storage) && input->data == output->data;
  return input->flags & AGENT_VIEW_MUTABLE &&
         (in_place || (input->handle && input->handle == output->handle));
}

static bool leaves_bad_elements_alone(const struct agent_op *op, const struct agent_view *output) {
  for (const struct agent_view *old = op->inputs; old < op->inputs + op->input_count; old++) {
    bool was_scanned = old->notes.marks & VIEW_SCANNED, exact;
    if (!is_old_value(old, output) || !(was_scanned || op->is_late))
      continue;
    unsigned classes = was_scanned ? old->notes.classes : lineage_classes(old, &exact);
    uint64_t count = was_scanned ? old->notes.bad_count : lineage_bad_count(old);
    return output->notes.bad_count <= count && !(output->notes.classes & ~classes);
  }
  return false;
}

/* Copying a mask into state, as when a running maximum is reset, gives it a first value. So does
 * `blocked[i] -= inf`, unless an optimizer does it. */
static bool stores_a_mask(const struct agent_op *op, const struct trail *trail) {
  if (!trail || !trail->origin->is_mask)
    return false;
  bool is_own_inf = trail->origin->op_id == op->id && trail->origin->kind != VALUE_NAN;
  return op->type.traits & AGENT_OP_SELECTS || (is_own_inf && op->phase != PHASE_OPTIMIZER);
}

static enum agent_verdict reach_result(const struct trail *trail, const struct agent_op *op,
                                       const struct agent_view *output) {
  bool came_in = trail && trail->origin->type != ORIGIN_BIRTH &&
                 trail->origin->type != ORIGIN_UNKNOWN && !findings_explain(trail->origin);
  if (!(came_in && output->flags & AGENT_VIEW_IF_BORN))
    return reach(trail, SINK_RESULT, op, output);
  cause_mark_escaped(trail->origin);
  return AGENT_GO_ON;
}

static enum agent_verdict follow_output(const struct agent_op *op, struct agent_view *output) {
  struct census census = count_view(output);
  if (!output->notes.classes) { /* another thread has written it since the scan */
    lineage_write(output, NULL);
    return AGENT_GO_ON;
  }
  struct stain stain = settings.scans_all ? inherit_output(op, output, &census)
                                          : stain_of_unknown_origin(op, output, &census);
  const struct trail *trail = guiltier(&stain.nan, &stain.inf);
  enum agent_verdict verdict = AGENT_GO_ON;
  if (settings.check_mode == CHECK_STRICT)
    verdict = reach(trail, SINK_STRICT, op, output);
  else if (output->flags & AGENT_VIEW_STATE && !leaves_bad_elements_alone(op, output) &&
           !stores_a_mask(op, trail))
    verdict = reach(trail, SINK_STATE, op, output);
  else if (output->flags & AGENT_VIEW_RESULT)
    verdict = reach_result(trail, op, output);
  if (trail && op->phase == PHASE_BACKWARD && !trail->origin->is_mask) {
    origin_retain(trail->origin);
    origin_release(last_backward.origin);
    last_backward = *trail;
    last_backward_step = op->step;
  }
  lineage_write(output, &stain);
  return verdict;
}

static void note_unscanned_memory(const struct agent_op *op, const struct agent_view *output) {
  bool received = output->flags & AGENT_VIEW_RECEIVED;
  /* What this process put into a collective is still its own to answer for. */
  const struct trail *own = lineage_find(&output->storage, view_span(output), VALUE_NAN);
  if (received && own && own->origin->type != ORIGIN_UNWRITTEN &&
      own->origin->type != ORIGIN_RECEIVED)
    return;
  bool entered = output->flags & AGENT_VIEW_ENTERED;
  struct origin *origin = origin_of_memory(op, received  ? ORIGIN_RECEIVED
                                               : entered ? ORIGIN_ENTERED
                                                         : ORIGIN_UNWRITTEN);
  struct stain stain = stain_of_origin(origin, VALUE_NAN | VALUE_INF);
  lineage_write(output, &stain);
}

enum agent_verdict blame_outputs(const struct agent_op *op) {
  enum agent_verdict verdict = AGENT_GO_ON;
  if (!enter(op))
    return verdict;
  if (op->type.traits & AGENT_OP_SAVES)
    inherit_into_saved(op);
  /* Clean outputs come last: they may have overwritten an input that a bad one needs to blame. */
  for (struct agent_view *output = op->outputs; output < op->outputs + op->output_count; output++)
    if (output->notes.classes && follow_output(op, output) == AGENT_STOP)
      verdict = AGENT_STOP;
  for (struct agent_view *output = op->outputs; output < op->outputs + op->output_count; output++) {
    if (output->notes.classes || output->flags & AGENT_VIEW_ALIAS)
      continue;
    if (is_opaque(op, output)) {
      struct stain stain = inherit_carrier(op, output);
      lineage_write(output, stain.classes ? &stain : NULL);
    } else if (is_unscanned_memory(output)) {
      note_unscanned_memory(op, output);
    } else if (lineage_may_hold(&output->storage)) {
      lineage_write(output, NULL);
    }
  }
  lock_drop(LOCK_BLAME);
  return verdict;
}

/* With only sinks scanned, all that is known is the op that wrote the view. */
static enum agent_verdict reach_with_unknown_origin(enum sink sink, const struct agent_op *reader,
                                                    const struct agent_view *view,
                                                    const struct census *census) {
  static const struct agent_host no_callbacks = {.name = ""};
  struct agent_op writer = *reader;
  if (view->notes.producer_name) {
    writer.host = &no_callbacks;
    writer.type = (struct agent_op_type){.name = view->notes.producer_name};
    writer.site = view->notes.producer_site;
  }
  struct stain stain = stain_of_unknown_origin(&writer, view, census);
  enum agent_verdict verdict = reach(guiltier(&stain.nan, NULL), sink, reader, view);
  origin_release(stain.nan.origin);
  origin_release(stain.inf.origin);
  return verdict;
}

/* A loss that is about to be scaled may hold a penalty on gradients that were scaled too. */
static bool is_excused_by_scaler(const struct agent_op *reader, const struct origin *origin) {
  return origin->op.traits & AGENT_OP_SCALES_LOSS ||
         (reader->type.traits & AGENT_OP_SCALES_LOSS && origin->phase == PHASE_BACKWARD);
}

enum agent_verdict blame_sink(enum agent_sink_kind kind, const struct agent_op *reader,
                              struct agent_view *view) {
  enum agent_verdict verdict = AGENT_GO_ON;
  if (!enter(reader))
    return verdict;
  enum sink sink = kind == AGENT_SINK_LOSS    ? SINK_LOSS
                   : kind == AGENT_SINK_CHECK ? SINK_CHECK
                                              : SINK_STATE;
  struct census census = count_view(view);
  const struct trail *trail =
      view->notes.classes && settings.scans_all ? trail_of_view(reader, view) : NULL;
  if (kind == AGENT_SINK_OUTPUT) {
    if (trail)
      cause_mark_escaped(trail->origin);
    if (trail && census.elements == 1)
      inherit_into_number(reader, trail, view->notes.classes);
  } else if (view->notes.classes && !settings.scans_all) {
    verdict = reach_with_unknown_origin(sink, reader, view, &census);
  } else if (trail && !(sink == SINK_LOSS && is_excused_by_scaler(reader, trail->origin))) {
    verdict = reach(trail, sink, reader, view);
  }
  lock_drop(LOCK_BLAME);
  return verdict;
}

static enum agent_verdict stop_excusing(void) {
  return last_backward.origin ? findings_reach(&last_backward, SINK_LOSS_SCALE, 0) : AGENT_GO_ON;
}

enum agent_verdict agent_loss_scale_collapsed(void) {
  if (!enter(NULL))
    return AGENT_GO_ON;
  enum agent_verdict verdict = stop_excusing();
  lock_drop(LOCK_BLAME);
  return verdict;
}

/* A fused optimizer ends its step before the scale is updated. */
enum agent_verdict blame_loss_scale(const struct agent_op *reader, const struct agent_view *scale) {
  static const int64_t first[MAX_RANK];
  if (view_elements(scale) != 1 || !view_is_readable(scale) || !enter(reader))
    return AGENT_GO_ON;
  bool has_collapsed = scan_element(scale, first) < 1 && reader->step <= last_backward_step + 1;
  enum agent_verdict verdict = has_collapsed ? stop_excusing() : AGENT_GO_ON;
  lock_drop(LOCK_BLAME);
  return verdict;
}

enum agent_verdict blame_match(const struct agent_op *op, const struct agent_view *view,
                               const struct census *census) {
  if (!enter(op))
    return AGENT_GO_ON;
  unsigned classes = census_classes(census);
  struct sighting sighting = {view, census, classes ? first_class(classes) : 0, true, false};
  struct trail trail = {.origin = origin_of_sighting(op, ORIGIN_FILTER, &sighting)};
  enum agent_verdict verdict = AGENT_GO_ON;
  if (trail.origin) {
    char note[512];
    struct text text = TEXT_OVER(note);
    text_addf(&text, "TFC_FILTER is %s", options_get()->filter);
    trail.origin->details.note = agent_name_of(note);
    verdict = findings_reach(&trail, SINK_FILTER, 0);
  }
  origin_release(trail.origin);
  lock_drop(LOCK_BLAME);
  return verdict;
}

void blame_refusal(const struct agent_op *op) {
  if (!may_read_stains(op) || !enter(op))
    return;
  for (const struct agent_view *input = op->inputs; input < op->inputs + op->input_count; input++) {
    const struct trail *trail = lineage_find(&input->storage, view_span(input), VALUE_NAN);
    if (trail && trail->origin->kind)
      cause_mark_escaped(trail->origin);
  }
  lock_drop(LOCK_BLAME);
}

void blame_stand_in(const struct agent_op *op, const struct agent_view *input,
                    const struct agent_view *stand_in) {
  struct agent_view counted = *input;
  if (!enter(op))
    return;
  count_view(&counted);
  struct stain stain = inherit_as_it_is(op, &counted);
  lineage_write(stand_in, &stain);
  lock_drop(LOCK_BLAME);
}

void blame_free(const struct agent_storage *storage) {
  if (!enter(NULL))
    return;
  lineage_forget(storage);
  lock_drop(LOCK_BLAME);
}

void blame_step_ends(void) {
  if (!held_any() || !enter(NULL))
    return;
  held_release();
  lock_drop(LOCK_BLAME);
}

void blame_finish(void) {
  if (!lock_take_within(LOCK_BLAME, 30))
    return;
  held_release();
  causes_flush();
  candidates_flush();
  lock_drop(LOCK_BLAME);
}

void blame_after_fork(bool was_locked) {
  causes_forget();
  findings_forget();
  candidates_forget();
  held_abandon_all();
  if (!was_locked)
    return;
  lineage_abandon_all();
  evidence_abandon_all();
  inherit_abandon_all();
  last_backward.origin = NULL;
}
