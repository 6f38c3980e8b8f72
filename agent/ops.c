/* The path that every op takes. While values are finite and on the CPU, it takes no lock, allocates
 * nothing and does no floating-point arithmetic. */
#include "agent/blame/blame.h"
#include "agent/blame/needed.h"
#include "agent/bounds.h"
#include "agent/in_flight.h"
#include "agent/late/late.h"
#include "agent/life.h"
#include "agent/marks.h"
#include "agent/op_log.h"
#include "agent/scan/scan.h"
#include "agent/storages.h"
#include "agent/trace/writer.h"
#include "agent/watch/watch.h"

#define RELAXED memory_order_relaxed
#define LONG_OP_NS 1000

__attribute__((cold)) static void report_unreadable(const struct agent_view *view) {
  if (view->device != DEVICE_CPU)
    agent_unwatched("tensors on other devices", "run on the CPU to have them checked");
  else if (view->rank > MAX_RANK)
    agent_unwatched("tensors of more than 16 dimensions", "reshape them to have them checked");
}

ALWAYS_INLINE bool can_scan(const struct agent_view *view) {
  if (!view_is_float(view))
    return false;
  if (view->device == DEVICE_CPU && view->rank <= MAX_RANK && view->data)
    return true;
  report_unreadable(view);
  return false;
}

/* Returns whether the view is finite. `host` is that of an op that has just written it, or NULL. */
static bool scan(const struct agent_host *host, struct agent_view *view) {
  view->notes.marks |= VIEW_SCANNED;
  bool finite = scan_output_is_finite(host, view, &view->notes.absmax);
  view->notes.knowledge = finite ? KNOWN_MEASURED : KNOWN_NOTHING;
  view->notes.classes = finite ? 0 : CLASSES_NOT_COUNTED;
  return finite;
}

ALWAYS_INLINE void recall(struct agent_view *view) {
  struct storage_facts facts = storages_get(&view->storage);
  enum knowledge knowledge = facts.dtype == view->dtype ? facts.knowledge : KNOWN_NOTHING;
  view->notes = (struct agent_view_notes){
      .producer = facts.producer,
      .producer_name = facts.producer_name,
      .producer_site = facts.producer_site,
      .absmax = facts.absmax,
      .producer_slot = facts.producer_slot,
      .knowledge = knowledge < KNOWN_BOUND ? knowledge : KNOWN_BOUND,
      .marks = facts.marks,
  };
}

/* What an op on a device copied here has no lineage until that op has been judged. */
static void catch_up_with(const struct agent_view *view) {
  uint32_t absmax;
  if (view->notes.marks & STORAGE_LATE && late_is_busy() && can_scan(view) &&
      !scan_is_finite(view, &absmax))
    late_wait_for_op(view->notes.producer);
}

static bool may_be_examined(const struct agent_op *op, const struct agent_view *input) {
  return !(op->type.traits & AGENT_OP_IGNORES_VALUES) &&
         (input->flags & (AGENT_VIEW_SAVED | AGENT_VIEW_MUTABLE)) != AGENT_VIEW_SAVED;
}

static void remember_input(const struct agent_view *input) {
  storages_put(&input->storage, &(struct storage_facts){.absmax = input->notes.absmax,
                                                        .dtype = input->dtype,
                                                        .knowledge = input->notes.knowledge,
                                                        .marks = STORAGE_KNOWN});
}

/* An input that is not known to be clean needs a look if the op may overwrite it, or if nothing has
 * seen it before. A part of an unseen storage waits, since a scan would prove nothing lasting. */
static void examine_input(const struct agent_op *op, struct agent_view *input) {
  catch_up_with(input);
  bool unseen = !(input->notes.marks & STORAGE_KNOWN), mutable = input->flags & AGENT_VIEW_MUTABLE;
  bool wanted = settings.scans_all ? mutable || (unseen && view_is_whole(input))
                                   : mutable && lineage_may_hold(&input->storage);
  if (!wanted || !may_be_examined(op, input) || !can_scan(input))
    return;
  bool finite = scan(NULL, input);
  if (unseen && view_is_whole(input))
    remember_input(input);
  if (!finite)
    blame_input(op, input);
}

/* What earlier ops on a device wrote is not known yet, but will be when this one is judged. */
static void examine_input_on_device(const struct agent_op *op, const struct agent_view *input) {
  if (!settings.scans_all || input->notes.marks & STORAGE_KNOWN || !may_be_examined(op, input))
    return;
  if (view_is_whole(input))
    remember_input(input);
  if (view_is_whole(input) || input->flags & AGENT_VIEW_MUTABLE)
    late_input(op, input);
}

ALWAYS_INLINE void start(struct agent_op *op) {
  life_start();
  if (op->host != marks_last_host)
    marks_note_host(op->host);
  op->reads_cuda = op->is_late = false;
  op->step = atomic_load_explicit(&trace_totals->steps, RELAXED);
}

void agent_op_begin(struct agent_op *op) {
  start(op);
  op->id = life_inherited_ops + atomic_fetch_add_explicit(&trace_totals->ops_seen, 1, RELAXED) + 1;
  op->started_ns = trace_now();
  /* Outputs that the hook has listed already are not written yet. */
  uint32_t output_count = op->output_count;
  op->output_count = 0;
  bool scanned = false;
  for (struct agent_view *input = op->inputs; input < op->inputs + op->input_count; input++) {
    recall(input);
    if (input->device == DEVICE_CUDA) {
      op->reads_cuda = true;
      if (view_is_float(input))
        examine_input_on_device(op, input);
    } else if (input->notes.knowledge == KNOWN_NOTHING && view_is_float(input)) {
      examine_input(op, input);
      scanned |= input->notes.marks & VIEW_SCANNED;
    }
  }
  op->output_count = output_count;
  if (settings.watches)
    watch_op_begins(op);
  if (scanned || settings.watches)
    op->started_ns = trace_now();
  struct slot *slot = trace_slot();
  if (slot) {
    atomic_store_explicit(&slot->live->in_flight.site, op->site, RELAXED);
    atomic_store_explicit(&slot->live->in_flight.step, op->step, RELAXED);
    atomic_store_explicit(&slot->live->in_flight.name, op->type.name, RELAXED);
  }
  in_flight_begin(op);
}

static void measure_output(const struct agent_op *op, struct agent_view *output) {
  bool is_sink =
      output->flags & (AGENT_VIEW_STATE | AGENT_VIEW_RESULT) && settings.check_mode != CHECK_OFF;
  if (!(settings.scans_all || is_sink) || !can_scan(output) ||
      output->flags & (AGENT_VIEW_UNWRITTEN | AGENT_VIEW_RECEIVED))
    return;
  const struct agent_view_notes *first = &op->outputs[0].notes;
  if (output->flags & AGENT_VIEW_FOLLOWS_FIRST && first->knowledge && !first->classes)
    output->notes.knowledge = KNOWN_FINITE;
  else if (!bound_without_scan(op, output))
    scan(op->host, output);
}

static void remember_output(const struct agent_op *op, const struct agent_view *output) {
  struct storage_facts facts = {.producer = op->id,
                                .producer_name = op->type.name,
                                .producer_site = op->site,
                                .absmax = output->notes.absmax,
                                .producer_slot = output - op->outputs,
                                .dtype = output->dtype,
                                .knowledge = output->notes.classes ? 0 : output->notes.knowledge,
                                .marks = STORAGE_KNOWN};
  if (op->type.family == AGENT_FAMILY_CAST && op->input_count && op->inputs[0].dtype == DTYPE_F16)
    facts.marks |= STORAGE_WAS_F16;
  if (op->reads_cuda && output->device == DEVICE_CPU)
    facts.marks |= STORAGE_LATE;
  /* A write to a part leaves the storage as clean as it was before, at best. */
  if (facts.knowledge && !view_is_whole(output)) {
    struct storage_facts before = storages_get(&output->storage);
    if (output->flags & AGENT_VIEW_FRESH || before.dtype != facts.dtype)
      before.knowledge = KNOWN_NOTHING;
    facts.knowledge = before.knowledge < facts.knowledge ? before.knowledge : facts.knowledge;
    facts.absmax = before.absmax > facts.absmax ? before.absmax : facts.absmax;
  }
  storages_put(&output->storage, &facts);
}

static bool holds_carrier(const struct agent_view *views, uint32_t count) {
  for (uint32_t i = 0; i < count; i++)
    if (views[i].dtype == DTYPE_CARRIER)
      return true;
  return false;
}

/* A carrier has no device, so it keeps its place among the ops that fill and empty it. */
ALWAYS_INLINE bool belongs_in_queue(const struct agent_op *op) {
  bool uses_cuda = op->reads_cuda;
  for (uint32_t i = 0; i < op->output_count; i++)
    uses_cuda |= op->outputs[i].device == DEVICE_CUDA;
  return uses_cuda || (late_is_busy() && op->host == late_last_host &&
                       (holds_carrier(op->inputs, op->input_count) ||
                        holds_carrier(op->outputs, op->output_count)));
}

__attribute__((noinline)) static enum agent_verdict judge_later(struct agent_op *op) {
  for (struct agent_view *output = op->outputs; output < op->outputs + op->output_count; output++)
    if (output->flags & AGENT_VIEW_ALIAS)
      recall(output);
    else
      output->notes = (struct agent_view_notes){0};
  return settings.check_mode == CHECK_OFF ? AGENT_GO_ON : late_op(op);
}

ALWAYS_INLINE enum agent_verdict judge_now(struct agent_op *op) {
  uint64_t bad_outputs = 0;
  bool is_slow = saving_needs_blame(op);
  for (struct agent_view *output = op->outputs; output < op->outputs + op->output_count; output++) {
    if (output->flags & AGENT_VIEW_ALIAS) {
      recall(output);
      continue;
    }
    output->notes = (struct agent_view_notes){0};
    measure_output(op, output);
    bad_outputs += output->notes.classes != 0;
    is_slow |= output_needs_blame(op, output);
  }
  if (bad_outputs)
    marks_note_bad_outputs(bad_outputs);
  return is_slow ? blame_outputs(op) : AGENT_GO_ON;
}

/* The op's work has evicted what the agent will write. The wait for it can pass during the scan. */
static void prefetch_for_records(const struct agent_op *op) {
  trace_prefetch();
  if (op->output_count)
    storages_prefetch(&op->outputs->storage);
}

enum agent_verdict agent_op_end(struct agent_op *op) {
  /* An op that forks ends in the child too, where it never began. */
  if (!atomic_load_explicit(&life_started, RELAXED))
    return AGENT_GO_ON;
  in_flight_end(op);
  uint64_t ended_ns = trace_now();
  ended_ns = ended_ns > op->started_ns ? ended_ns : op->started_ns;
  if (ended_ns - op->started_ns > LONG_OP_NS)
    prefetch_for_records(op);
  const struct agent_view *end = op->outputs + op->output_count;
  enum agent_verdict verdict = belongs_in_queue(op) ? judge_later(op) : judge_now(op);
  for (const struct agent_view *output = op->outputs; output < end; output++)
    if (!(output->flags & AGENT_VIEW_ALIAS))
      remember_output(op, output);

  if (life_traces_step(op->step))
    write_op(op, ended_ns);
  struct slot *slot = trace_slot();
  if (slot) {
    _Atomic uint64_t *spent = &slot->phase_ns[op->phase];
    atomic_store_explicit(spent, atomic_load_explicit(spent, RELAXED) + ended_ns - op->started_ns,
                          RELAXED);
    atomic_store_explicit(&slot->live->in_flight.name, 0, RELAXED);
  }
  if (settings.logs_ops)
    op_log(op, ended_ns - op->started_ns);
  return settings.watches && watch_op_ended(op) == AGENT_STOP ? AGENT_STOP : verdict;
}

static enum agent_verdict check_sink(enum agent_sink_kind kind, const struct agent_op *reader,
                                     struct agent_view *view) {
  bool is_checked =
      kind == AGENT_SINK_OUTPUT ? settings.scans_all : settings.check_mode != CHECK_OFF;
  recall(view);
  if (view->device == DEVICE_CUDA)
    return is_checked && view_is_float(view) ? late_sink(kind, reader, view) : AGENT_GO_ON;
  if (!can_scan(view))
    return AGENT_GO_ON;
  if (kind == AGENT_SINK_LOSS_SCALE)
    return blame_loss_scale(reader, view);
  if (kind == AGENT_SINK_LOSS)
    marks_note_loss(view);
  /* A loss is small and too important to take on trust. */
  bool is_trusted = view->notes.knowledge && kind != AGENT_SINK_LOSS && kind != AGENT_SINK_CHECK;
  if (!is_checked || is_trusted || scan(NULL, view))
    return AGENT_GO_ON;
  catch_up_with(view);
  return blame_sink(kind, reader, view);
}

enum agent_verdict agent_sink(enum agent_sink_kind kind, struct agent_op *reader) {
  struct agent_op op = *reader;
  start(&op);
  op.id = life_last_op_id();
  op.started_ns = trace_now();
  op.output_count = 0;
  enum agent_verdict verdict = AGENT_GO_ON;
  for (struct agent_view *view = op.inputs; view < op.inputs + op.input_count; view++)
    if (check_sink(kind, &op, view) == AGENT_STOP)
      verdict = AGENT_STOP;
  return verdict;
}
