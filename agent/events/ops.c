/* The pipeline that every op takes: plan, measure, judge, record. While values are finite and on
 * the CPU, it takes no lock, allocates nothing and does no floating-point arithmetic. */
#include "agent/base/lifecycle.h"
#include "agent/base/recording.h"
#include "agent/base/running_op.h"
#include "agent/events/backlog.h"
#include "agent/events/hosts.h"
#include "agent/events/judge.h"
#include "agent/events/late.h"
#include "agent/events/measure.h"
#include "agent/events/op_log.h"
#include "agent/events/plan.h"
#include "agent/events/queue.h"
#include "agent/events/queued.h"
#include "agent/events/replay.h"
#include "agent/events/sinks.h"
#include "agent/events/steps.h"
#include "agent/tensor/addresses.h"
#include "agent/tensor/batches.h"
#include "agent/tensor/roles.h"
#include "agent/tensor/storages.h"
#include "agent/tensor/view.h"
#include "agent/trace/activity.h"
#include "agent/trace/clock.h"
#include "agent/trace/trace.h"
#include "agent/trace/window.h"
#include "agent/trace/writer.h"
#include "agent/watch/debugger.h"
#include "agent/watch/frozen.h"
#include "agent/watch/watch.h"
#include "common/base/memo.h"

#include <stdlib.h>

#define RELAXED memory_order_relaxed
#define LONG_OP_NS 1000

static struct memo sequence_numbers; /* by group */

__attribute__((noinline)) static void number_collective(struct agent_op *op) {
  struct collective *collective = &op->collective;
  bool has_sequence = collective->kind != COLLECTIVE_POINT_TO_POINT && collective->group;
  collective->sequence = has_sequence ? memo_count(&sequence_numbers, collective->group) : 0;
  if (collective->kind != COLLECTIVE_POINT_TO_POINT && op->region != REGION_INSIDE)
    activity_note_collective(op, has_sequence ? collective->sequence
                                              : memo_count(&sequence_numbers, UINT64_MAX));
}

static void remember_input(const struct agent_view *input, uint8_t flags) {
  if (!(input->notes.flags & STORAGE_KNOWN) && view_is_whole(input))
    storages_put(&input->storage, &(struct storage_facts){.absmax = input->notes.absmax,
                                                          .dtype = input->dtype,
                                                          .knowledge = input->notes.knowledge,
                                                          .flags = STORAGE_KNOWN | flags,
                                                          .batch = input->notes.batch});
}

/* Returns whether it was scanned, or is to be. */
static bool examine_input(struct agent_op *op, struct agent_view *input) {
  measure_catch_up(input);
  if (!plan_scans_input(op, input))
    return false;
  if (device_is_late(input->device)) {
    remember_input(input, STORAGE_PENDING);
    input->notes.flags |= VIEW_TO_SCAN | STORAGE_PENDING;
    return true;
  }
  bool is_finite = measure_now(NULL, input);
  remember_input(input, 0);
  judge_input(op, input);
  if (!is_finite)
    plan_bad_state(op, input);
  return true;
}

/* The op keeps its trait only if its table needs no scan, before or after. */
__attribute__((noinline)) static void examine_scatter(struct agent_op *op) {
  bool is_safe = plan_may_spare_table(op);
  for (struct agent_view *input = op->inputs + 1; is_safe && input < op->inputs + op->input_count;
       input++) {
    plan_recall(input);
    if (input->notes.knowledge < KNOWN_BOUND && input->device == DEVICE_CPU && plan_can_scan(input))
      measure_now(NULL, input);
  }
  if (!is_safe || !bound_scatter_is_safe(op))
    op->type.traits &= ~AGENT_OP_SCATTERS;
}

/* Returns whether any was scanned. */
ALWAYS_INLINE bool examine_inputs(struct agent_op *op) {
  /* Outputs that the hook has listed already are not written yet. */
  uint32_t output_count = op->output_count;
  unsigned flags = 0;
  op->output_count = 0;
  if (op->type.traits & AGENT_OP_SCATTERS)
    examine_scatter(op);
  uint32_t count = op->type.traits & AGENT_OP_SCATTERS ? 0 : op->input_count;
  for (struct agent_view *input = op->inputs; input < op->inputs + count; input++) {
    plan_recall(input);
    op->reads_late |= device_is_late(input->device);
    op->reads_batch |= input->notes.batch;
    if (input->flags & AGENT_VIEW_REUSABLE)
      plan_reusable_input(op, input);
    if (!input->notes.knowledge && view_is_float(input) && examine_input(op, input))
      flags |= input->notes.flags;
  }
  if (flags & VIEW_TO_SCAN)
    late_inputs(op);
  op->output_count = output_count;
  return flags & (VIEW_TO_SCAN | VIEW_SCANNED);
}

void agent_op_begin(struct agent_op *op) {
  lifecycle_start();
  hosts_note(op->host);
  op->region = replay_has_op(op)                   ? REGION_INSIDE
               : op->type.traits & AGENT_OP_REGION ? REGION_UNSEEN
                                                   : REGION_NONE;
  op->scanned_inputs = NULL;
  op->note = 0;
  op->reads_late = op->reads_batch = op->is_late = op->has_retained = false;
  if (!(op->type.traits & AGENT_OP_FUNCTIONAL))
    backlog_flush();
  steps_op_begins(op);
  if (op->collective.kind)
    number_collective(op);
  op->step = atomic_load_explicit(&process_totals->steps, RELAXED);
  op->id = recording.inherited_ops +
           atomic_fetch_add_explicit(&process_totals->ops_seen, 1, RELAXED) + 1;
  op->started_ns = trace_now();
  bool has_scanned = examine_inputs(op);
  if (settings.watches && op->region != REGION_INSIDE)
    watch_op_begins(op);
  if (has_scanned || settings.watches)
    op->started_ns = trace_now();
  op->started_ns -= op->elapsed_ns < op->started_ns ? op->elapsed_ns : op->started_ns;
  struct slot *slot = trace_slot();
  if (slot) {
    atomic_store_explicit(&slot->live->in_flight.site, op->site, RELAXED);
    atomic_store_explicit(&slot->live->in_flight.step, op->step, RELAXED);
    atomic_store_explicit(&slot->live->in_flight.name, op->type.name, RELAXED);
  }
  running_op_begin(op);
}

static bool holds_container(const struct agent_view *views, uint32_t count) {
  for (uint32_t i = 0; i < count; i++)
    if (views[i].dtype == DTYPE_CONTAINER)
      return true;
  return false;
}

/* A container has no device, so it keeps its place among the ops that fill and empty it. */
ALWAYS_INLINE bool belongs_in_queue(const struct agent_op *op) {
  bool is_late = op->reads_late;
  for (uint32_t i = 0; i < op->output_count; i++)
    is_late |= device_is_late(op->outputs[i].device);
  return is_late || (queue_is_busy() && op->host == late_last_host &&
                     (holds_container(op->inputs, op->input_count) ||
                      holds_container(op->outputs, op->output_count)));
}

/* Starts the notes of the outputs. Returns a bit for the role of each that was updated. */
ALWAYS_INLINE unsigned note_roles(struct agent_op *op) {
  unsigned roles = 0;
  for (struct agent_view *output = op->outputs; output < op->outputs + op->output_count; output++) {
    if (output->flags & AGENT_VIEW_ALIAS) {
      plan_recall(output);
      continue;
    }
    output->notes = (struct agent_view_notes){0};
    if (output->flags & AGENT_VIEW_UPDATED && op->region != REGION_INSIDE)
      roles |= 1U << (output->notes.role = role_in_op(output));
  }
  return roles;
}

/* Copies that a model or a backward pass makes do not last. */
static void note_copy(const struct agent_op *op) {
  if (op->type.traits & (AGENT_OP_SAVES | AGENT_OP_IN_MODEL) || op->phase != PHASE_FORWARD ||
      op->region == REGION_INSIDE || !op->input_count || op->output_count != 1 ||
      op->outputs->flags & AGENT_VIEW_ALIAS || op->outputs->notes.role)
    return;
  if (view_is_float(op->outputs) && view_is_whole(op->outputs))
    roles_note_copy(&op->inputs[op->input_count - 1], op->outputs);
}

/* An output on the CPU of a late op may not have arrived, so it is not scanned. */
ALWAYS_INLINE void measure_outputs(const struct agent_op *op, bool is_late) {
  for (struct agent_view *output = op->outputs; output < op->outputs + op->output_count; output++) {
    if (output->flags & AGENT_VIEW_ALIAS ||
        (is_late && output->device == DEVICE_CPU && !device_is_late(DEVICE_CPU)) ||
        !plan_scans_output(op, output))
      continue;
    if (is_late)
      output->notes.flags |= VIEW_TO_SCAN;
    else
      measure_now(op->host, output);
  }
}

ALWAYS_INLINE enum agent_action judge(const struct agent_op *op, bool is_late) {
  if (!is_late)
    return judge_outputs(op);
  return settings.check_mode == CHECK_OFF ? AGENT_GO_ON : late_outputs(op);
}

/* A graph may write a late storage at any launch, so no measurement of one lasts. What does is
 * whether lineage will know what it holds. */
static void remember_late_output(const struct agent_op *op, const struct agent_view *output,
                                 struct storage_facts *facts) {
  bool is_exact = output->notes.flags & VIEW_TO_SCAN || facts->knowledge;
  if (!view_is_whole(output)) {
    struct storage_facts before = storages_get(&output->storage);
    if (before.dtype == facts->dtype && before.flags & (STORAGE_PENDING | STORAGE_DERIVED) &&
        (is_exact || output->notes.flags & VIEW_DERIVED))
      facts->flags |= STORAGE_DERIVED;
  } else if (is_exact) {
    facts->flags |= STORAGE_PENDING | (view_is_moderate(output) ? STORAGE_MODERATE : 0);
  } else if (output->notes.flags & VIEW_DERIVED) {
    facts->flags |= STORAGE_DERIVED;
  }
  facts->knowledge = KNOWN_NOTHING;
  if (output->flags & AGENT_VIEW_UNWRITTEN && !(output->flags & AGENT_VIEW_ENTERED))
    facts->flags |= STORAGE_UNWRITTEN;
  if (output->flags & AGENT_VIEW_PERHAPS_WRITTEN) {
    struct storage_facts before = storages_get(&output->storage);
    before.flags = (before.flags & STORAGE_WAS_F16) | facts->flags;
    before.dtype = facts->dtype;
    *facts = before;
  } else if (output->device == DEVICE_CUDA && op->host->place_kernel &&
             (addresses_are_complete(op->step) || facts->flags & STORAGE_UNWRITTEN)) {
    addresses_note(op->host, output);
  }
}

static void remember_output(const struct agent_op *op, const struct agent_view *output) {
  struct storage_facts facts = {.producer = op->id,
                                .producer_name = op->type.name,
                                .producer_site = op->site,
                                .absmax = output->notes.absmax,
                                .producer_slot = output - op->outputs,
                                .dtype = output->dtype,
                                .knowledge = output->notes.classes ? 0 : output->notes.knowledge,
                                .flags = STORAGE_KNOWN,
                                .batch = output->notes.batch};
  if (op->type.traits & AGENT_OP_STANDS_IN && op->input_count) {
    facts.producer_name = op->inputs->notes.producer_name;
    facts.producer_site = op->inputs->notes.producer_site;
  }
  if (op->type.family == AGENT_FAMILY_CAST && op->input_count && op->inputs[0].dtype == DTYPE_F16)
    facts.flags |= STORAGE_WAS_F16;
  if (op->reads_late && !device_is_late(output->device))
    facts.flags |= STORAGE_FROM_DEVICE;
  if (device_is_late(output->device))
    remember_late_output(op, output, &facts);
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

ALWAYS_INLINE void record(const struct agent_op *op, uint64_t ended_ns) {
  for (const struct agent_view *output = op->outputs; output < op->outputs + op->output_count;
       output++)
    if (!(output->flags & AGENT_VIEW_ALIAS))
      remember_output(op, output);
  if (window_has_step(op->step))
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
}

__attribute__((noinline)) static enum agent_action judge_region(struct agent_op *op, bool is_late,
                                                                uint64_t ended_ns) {
  struct replayed replayed;
  replay_if_bad(op, is_late, &replayed);
  struct agent_op region = *op;
  if (replayed.inputs) {
    region.inputs = replayed.inputs;
    region.input_count += op->output_count;
  }
  struct agent_op judged = region;
  if (replayed.raised.type.name) {
    judged.type.name = replayed.raised.type.name;
    judged.type.traits |= AGENT_OP_RAISED;
    judged.forward = replayed.raised.forward;
    judged.phase = replayed.raised.phase;
    judged.site = replayed.raised.site;
    judged.scope = replayed.raised.scope;
  }
  enum agent_action action = judge(&judged, is_late);
  record(&region, ended_ns);
  free(replayed.inputs);
  return action;
}

/* A pause must show the answers for all that has run. */
__attribute__((noinline)) static enum agent_action watch(const struct agent_op *op) {
  enum agent_action action = watch_op_ended(op);
  if (debugger_is_attached())
    queue_wait_for_all();
  debugger_op_ended(op);
  return action;
}

__attribute__((noinline)) static void let_go(struct agent_op *op) {
  queued_release(op->scanned_inputs);
  if (op->has_retained)
    plan_release_inputs(op);
}

/* The op's work has evicted what the agent will write. The wait for it can pass during the scan. */
static void prefetch_for_records(const struct agent_op *op) {
  trace_prefetch();
  __builtin_prefetch(magnitudes_first_entry(magnitudes_key(op, 0)), 1);
  if (op->output_count)
    storages_prefetch(&op->outputs->storage);
}

enum agent_action agent_op_end(struct agent_op *op) {
  /* An op that forks ends in the child too, where it never began. */
  if (!atomic_load_explicit(&lifecycle_has_started, RELAXED))
    return AGENT_GO_ON;
  running_op_end(op);
  uint64_t ended_ns = trace_now();
  ended_ns = ended_ns > op->started_ns ? ended_ns : op->started_ns;
  if (ended_ns - op->started_ns > LONG_OP_NS)
    prefetch_for_records(op);

  unsigned roles = note_roles(op);
  if (op->reads_batch)
    batches_follow(op);
  steps_mark_training(op);
  if (op->type.traits & AGENT_OP_COPIES)
    note_copy(op);
  bool is_update = roles & 1U << AGENT_ROLE_WEIGHT && steps_is_update_by_hand(op);
  bool stops = op->type.family == AGENT_FAMILY_MUL && sinks_check_product(op) == AGENT_STOP;
  bool is_late = belongs_in_queue(op);
  measure_outputs(op, is_late);
  if (op->replay) {
    stops |= judge_region(op, is_late, ended_ns) == AGENT_STOP;
  } else {
    stops |= judge(op, is_late) == AGENT_STOP;
    record(op, ended_ns);
  }
  if (settings.watches && op->region != REGION_INSIDE)
    stops |= watch(op) == AGENT_STOP;

  if (roles & 1U << AGENT_ROLE_WEIGHT && agent_checks_weights())
    frozen_note_update(op);
  if (roles & 1U << AGENT_ROLE_LOSS_SCALE) {
    stops |= sinks_check_loss_scales(op) == AGENT_STOP;
    steps_note_loss_scale(op);
  }
  if (roles & 1U << AGENT_ROLE_DROPPED_UPDATES)
    stops |= sinks_check_dropped_updates(op) == AGENT_STOP;
  steps_op_ended(op, is_update);
  if (op->scanned_inputs || op->has_retained)
    let_go(op);
  return stops ? AGENT_STOP : AGENT_GO_ON;
}
