/* A surge is an output far above its op's usual size. Surges are followed from op to op, as bad
 * values are, to say where a spike or an overflow began. Those that lead nowhere are forgotten. */
#ifndef AGENT_BLAME_SURGES_H
#define AGENT_BLAME_SURGES_H

#include "agent/blame/magnitudes.h"
#include "agent/blame/types.h"

/* A place with fewer steps behind it says nothing of spikes. */
#define STEPS_BEFORE_SPIKES 20
#define SURGE_OUTPUTS 4 /* of an op; of a region, its numbers too */
#define SURGE_RISE (2 * OCTAVE)
/* With no history, an output above 16 gets a closer look. */
#define SIZE_OF_16 ((127 + 4) * OCTAVE)

extern struct surge_signs {
  _Atomic uint64_t last_step; /* that had a surge, plus 1 */
  /* Of the outputs of backward ops. */
  _Atomic uint32_t gradient_peak;
  _Atomic uint64_t zero_gradients[256]; /* recent steps and sizes in which one was all zeros */
} surge_signs;

/* These two take LOCK_BLAME if they need it. */
void surges_examine(const struct agent_op *op, const struct agent_view *output,
                    union magnitude history);
void surges_note_gradient(const struct agent_op *op, const struct agent_view *output,
                          uint16_t peak);

ALWAYS_INLINE void surges_note_output(const struct agent_op *op, const struct agent_view *output) {
  uint32_t slot = output - op->outputs;
  uint16_t size = output->notes.absmax >> 16;
  bool is_known = output->notes.knowledge >= KNOWN_BOUND && !output->notes.classes;
  union magnitude history = {0};
  if (is_known && (slot < SURGE_OUTPUTS || (op->region && !output->rank)))
    history = magnitudes_add(op, slot, size);
  if (is_known && op->phase == PHASE_BACKWARD &&
      (!size ||
       history.peak > atomic_load_explicit(&surge_signs.gradient_peak, memory_order_relaxed)))
    surges_note_gradient(op, output, history.peak);
  uint16_t bar = history.steps_seen > 1 ? history.usual + SURGE_RISE : SIZE_OF_16;
  if ((history.steps_seen && size > bar) ||
      atomic_load_explicit(&surge_signs.last_step, memory_order_relaxed) > op->step)
    surges_examine(op, output, history);
}

/* Whether an output of a region has grown enough to be worth a replay. Takes no lock. */
bool surges_call_for_replay(const struct agent_op *region, const struct agent_view *output);
/* Whether a backward op has lately given all zeros in a tensor of this many elements. Likewise. */
bool surges_saw_zero_gradient(uint64_t step, uint64_t elements);

/* The way from a surge's start to some output. */
struct surge_path {
  struct surge_start start;
  uint32_t absmax, usual; /* at its end */
  uint32_t hop_count;
  struct hop hops[FINDING_MAX_HOPS];
};

/* The rest need LOCK_BLAME. */
struct surge_start surges_start_of_inputs(const struct agent_op *op,
                                          const struct agent_view *output);
/* Returns false if the view is no surge. */
bool surges_trace(const struct agent_view *view, struct surge_path *path);
/* A gradient that was far beyond all before it as it was measured or applied, since the last call.
 */
bool surges_take_gradient_spike(struct surge_path *path);

#endif
