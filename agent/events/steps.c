#include "agent/events/steps.h"

#include "agent/base/lifecycle.h"
#include "agent/base/locks.h"
#include "agent/base/recording.h"
#include "agent/base/running_op.h"
#include "agent/events/captures.h"
#include "agent/events/judge.h"
#include "agent/events/late.h"
#include "agent/events/queue.h"
#include "agent/events/replay.h"
#include "agent/events/step_summary.h"
#include "agent/tensor/view.h"
#include "agent/trace/window.h"
#include "agent/watch/debugger.h"

#define GET(field) atomic_load_explicit(&loop.field, memory_order_relaxed)
#define SET(field, value) atomic_store_explicit(&loop.field, value, memory_order_relaxed)

struct loop loop;
AGENT_THREAD_LOCAL bool is_taping;
static AGENT_THREAD_LOCAL bool is_in_optimizer;

static void end_step(void) {
  SET(has_gradients, false);
  SET(has_update, false);
  SET(weights_to_write, 0);
  SET(last_written, 0);
  SET(first_of_pass, 0);
  if (!lifecycle_has_started || captures_take_step())
    return;
  struct step_record record = step_summary_take_times();
  window_take_request(record.step + 1);
  if (queue_is_busy())
    late_step(&record);
  else
    judge_step(&record);
  for (const struct agent_observer *observer = op_observers; observer; observer = observer->next)
    observer->step_ended(record.step);
  if (!settings.watches)
    return;
  if (debugger_is_attached())
    queue_wait_for_all();
  debugger_step_ended(record.step);
}

/* Under a tape or inside an optimizer's closure, a forward pass is part of the step. */
static void end_step_if_trained(void) {
  if (!is_taping && !is_in_optimizer && GET(has_gradients) &&
      atomic_exchange(&loop.has_gradients, false))
    end_step();
}

void steps_note_gradients(void) {
  if (!GET(has_gradients))
    SET(first_of_pass, 0);
  SET(has_trained, true);
  SET(has_gradients, true);
}

void steps_note_new_pass(void) {
  if (GET(has_update))
    end_step_if_trained();
}

/* Where weights are sharded, they are copied and swapped each time that they are gathered. */
static bool may_be_update(enum agent_family family) {
  return !GET(has_gathered) || (family != AGENT_FAMILY_OTHER && family != AGENT_FAMILY_CAST);
}

bool steps_is_update_by_hand(struct agent_op *op) {
  if (op->host->ends_steps || is_in_optimizer || !may_be_update(op->type.family))
    return false;
  bool may_load_values = op->type.traits & AGENT_OP_SELECTS && !GET(has_gradients);
  if (op->phase == PHASE_FORWARD && !op->scope && !op->region && !may_load_values)
    op->phase = PHASE_OPTIMIZER;
  return GET(has_gradients);
}

/* The step ends once each weight that got a gradient has been written, or else at the next pass. */
static void note_weight_written(uint64_t storage, bool is_in_backward) {
  size_t left = GET(weights_to_write);
  if (!GET(has_update))
    SET(has_update, true);
  if (!left || is_in_backward || GET(last_written) == storage)
    return;
  SET(last_written, storage);
  SET(weights_to_write, left - 1);
  if (left == 1)
    end_step_if_trained();
}

void steps_note_update(const struct agent_op *op) {
  for (const struct agent_view *output = op->outputs; output < op->outputs + op->output_count;
       output++)
    if (output->notes.role == AGENT_ROLE_WEIGHT && GET(has_gradients))
      note_weight_written(output->storage.id, op->phase == PHASE_BACKWARD);
}

void agent_replace(const struct agent_view *old, const struct agent_view *replacement) {
  agent_name name;
  enum agent_role role = agent_role_of(old, &name);
  if (!role || same_storage(&old->storage, &replacement->storage))
    return;
  if (view_elements(replacement) && !agent_role_of(replacement, NULL))
    agent_set_role(replacement, role, name);
  if (role == AGENT_ROLE_WEIGHT && !is_in_optimizer && GET(has_gradients) &&
      may_be_update(AGENT_FAMILY_OTHER))
    note_weight_written(old->storage.id, false);
}

/* A scaler's update ends a step, even one that it made the optimizer skip. */
void steps_note_loss_scale(const struct agent_op *op) {
  if (!(op->type.traits & AGENT_OP_UNORDERED))
    end_step_if_trained();
  else if (GET(has_gradients))
    SET(has_update, true);
}

/* Optimizers that share one backward pass share its step. */
static void end_optimizer(const void *optimizer) {
  const void *last = GET(last_optimizer);
  is_in_optimizer = false;
  if (GET(has_gradients) || (optimizer && (!last || last == optimizer))) {
    SET(last_optimizer, optimizer ? optimizer : last);
    end_step();
  }
}

/* A graph that takes gradients twice with no update between has begun another step. */
static void begin_call(const void *graph) {
  if (GET(has_update) || (graph && graph == GET(last_graph)))
    end_step_if_trained();
  if (!graph)
    return;
  SET(last_graph, graph);
  SET(has_trained, true);
}

bool agent_may_guard(void) {
  return settings.guards && settings.scans_all && !settings.watches && !settings.logs_ops &&
         !live_captures;
}

bool agent_step_is_guarded(void) {
  uint64_t step = atomic_load_explicit(&process_totals->steps, memory_order_relaxed);
  return agent_may_guard() && step >= GUARD_WATCHED_STEPS && !window_has_step(step);
}

void agent_progress(enum agent_progress event, const void *who) {
  if (replay_is_running)
    return;
  switch (event) {
  case AGENT_STEP_ENDS:
    end_step();
    break;
  case AGENT_TAPE_BEGINS:
    end_step_if_trained();
    is_taping = true;
    break;
  case AGENT_TAPE_ENDS:
    is_taping = false;
    break;
  case AGENT_GRADIENT_READY:
    SET(weights_to_write, GET(weights_to_write) + 1);
    steps_note_gradients();
    break;
  case AGENT_BACKWARD_BEGINS:
    steps_note_gradients();
    break;
  case AGENT_OPTIMIZER_BEGINS:
    is_in_optimizer = true;
    break;
  case AGENT_OPTIMIZER_ENDS:
    end_optimizer(who);
    break;
  case AGENT_MODEL_BEGINS:
    spikes_note_new_model(process_totals->steps);
    break;
  case AGENT_PROGRAM_BEGINS:
    blame_retire_findings();
    break;
  case AGENT_CALL_BEGINS:
    begin_call(who);
    break;
  case AGENT_CALL_ENDS:
  case AGENT_SIDE_CALL_ENDS:
    if (event == AGENT_CALL_ENDS && !GET(has_trained) && !is_taping)
      end_step();
    else
      steps_note_new_pass();
    break;
  }
}

void agent_take_findings(struct text *text) {
  if (!lifecycle_has_started || lock_any_held())
    return;
  steps_note_new_pass();
  queue_wait_for_all();
  findings_publish(blame_conclude());
  findings_add_since_retired(text);
  blame_retire_findings();
}

/* Nothing follows the last step of an eager loop. */
static void end(void) {
  if (process_totals->ending == ENDING_EXIT)
    steps_note_new_pass();
}

AGENT_PART(PART_STEPS, .end = end);
