/* Where training steps end, for every host. A step takes gradients and then updates the weights.
 * Few hosts say when that is over, so it is inferred from agent_progress and from the ops. */
#ifndef AGENT_EVENTS_STEPS_H
#define AGENT_EVENTS_STEPS_H

#include "agent/api/events.h"

/* The flags are shared, since the backward pass may run on other threads than the update. */
struct loop {
  atomic_bool has_gradients, has_update; /* since the last step ended */
  atomic_bool has_trained, has_gathered;
  /* Of a hand-written update, if the host counts its gradients. */
  atomic_size_t weights_to_write;
  _Atomic uint64_t last_written;
  _Atomic uint64_t first_of_pass; /* tells the op that starts each forward pass; 0 until one has */
  const void *_Atomic last_optimizer, *_Atomic last_graph;
};
extern struct loop loop;
extern AGENT_THREAD_LOCAL bool is_taping;

void steps_note_gradients(void);
/* New data or a new graph: the last step is over if it has updated anything. */
void steps_note_new_pass(void);
/* Before the op is judged, as it may turn out to be in the optimizer's phase. For an op that
 * updates a weight. */
bool steps_is_update_by_hand(struct agent_op *op);
void steps_note_update(const struct agent_op *op);
void steps_note_loss_scale(const struct agent_op *op);

#define LOOP_HAS(flag) atomic_load_explicit(&loop.flag, memory_order_relaxed)

/* Before the op is given its step. */
ALWAYS_INLINE void steps_op_begins(const struct agent_op *op) {
  if (op->host->ends_steps || op->region == REGION_INSIDE)
    return;
  if (op->phase == PHASE_BACKWARD && !LOOP_HAS(has_gradients))
    steps_note_gradients();
  else if (op->phase == PHASE_INPUT && !(op->type.traits & AGENT_OP_UNORDERED) &&
           !LOOP_HAS(weights_to_write))
    steps_note_new_pass();
}

/* Before the op is judged. A pass that a guard drops ends no step, but the next starts with the
 * same op at the same place. */
ALWAYS_INLINE void steps_mark_training(struct agent_op *op) {
  op->type.traits |= is_taping ? AGENT_OP_TAPED : 0;
  if (!(op->type.traits & (AGENT_OP_SAVES | AGENT_OP_TAPED)) || op->phase != PHASE_FORWARD ||
      op->region == REGION_INSIDE)
    return;
  uint64_t key = ((uint64_t)op->site << 32 | op->scope) ^ (uint64_t)op->type.name << 16 ^
                 (uint64_t)op->graph << 44,
           first = LOOP_HAS(first_of_pass);
  if (!first)
    atomic_store_explicit(&loop.first_of_pass, key, memory_order_relaxed);
  if (!first || first == key)
    op->type.traits |= AGENT_OP_STARTS_PASS;
}

ALWAYS_INLINE void steps_op_ended(const struct agent_op *op, bool is_update_by_hand) {
  if (is_update_by_hand)
    steps_note_update(op);
  else if (op->type.traits & AGENT_OP_SAVES && op->phase == PHASE_FORWARD &&
           op->region != REGION_INSIDE && LOOP_HAS(has_update))
    steps_note_new_pass();
  else if (op->collective.kind == COLLECTIVE_GATHER && op->input_count && view_is_float(op->inputs))
    loop.has_gathered = true;
}

#endif
