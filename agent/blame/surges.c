#include "agent/blame/surges.h"

#include "agent/base/locks.h"
#include "agent/blame/hops.h"
#include "agent/tensor/storages.h"
#include "common/base/memo.h"

#include <string.h>

#define SURGE_BITS 12
#define MAX_PATH_LENGTH 4096
/* An op that reads a surge passes it on with a smaller rise than would start one. */
#define RISE_TO_PASS_ON (OCTAVE / 2)
#define SIZE_OF(power_of_two) ((127 + (power_of_two)) * OCTAVE)

struct surge_signs surge_signs;

static struct surge {
  _Atomic uint64_t key; /* is read without the lock, only to skip it */
  uint64_t parent, step;
  struct hop hop;
  uint32_t absmax;
  union magnitude history;
  struct surge_start start;
} surges[1 << SURGE_BITS];

static struct surge_path gradient_spike;

static uint64_t key_of(uint64_t op_id, uint32_t slot) {
  return op_id ? hash_combine(op_id, slot) | 1 : 0;
}

static struct surge *place_of(uint64_t key) {
  return &surges[key >> (64 - SURGE_BITS)];
}

static const struct surge *find(uint64_t key) {
  return key && atomic_load_explicit(&place_of(key)->key, memory_order_relaxed) == key
             ? place_of(key)
             : NULL;
}

/* The channels that stand for a region's replay come with no notes. */
static const struct surge *surge_in(const struct agent_view *view) {
  if (view->notes.producer || view->dtype != DTYPE_CONTAINER)
    return find(key_of(view->notes.producer, view->notes.producer_slot));
  return find(key_of(storages_get(&view->storage).producer, 0));
}

static bool reads_a_surge(const struct agent_op *op) {
  for (uint32_t i = 0; i < op->input_count; i++)
    if (surge_in(&op->inputs[i]))
      return true;
  return false;
}

static int64_t rise_of(const struct surge_start *start) {
  return (int64_t)start->absmax - (start->usual ? start->usual : start->input_absmax);
}

/* At the surge's start or at this op, in the units of a magnitude. */
static int64_t steepest_rise(const struct surge *surge) {
  int64_t own = surge->history.usual ? (int64_t)(surge->absmax >> 16) - surge->history.usual : 0;
  return own > rise_of(&surge->start) >> 16 ? own : rise_of(&surge->start) >> 16;
}

/* A weight may have jumped in the step before. Anything older has become usual. */
static const struct surge *steepest_input(const struct agent_op *op,
                                          const struct agent_view *output) {
  const struct surge *best = NULL;
  for (const struct agent_view *input = op->inputs; input < op->inputs + op->input_count; input++) {
    const struct surge *surge = may_explain(op, input, output) ? surge_in(input) : NULL;
    if (surge && surge->step + !op->replay >= op->step &&
        (!best || rise_of(&surge->start) > rise_of(&best->start)))
      best = surge;
  }
  return best;
}

static uint32_t largest_input(const struct agent_op *op) {
  uint32_t most = 0;
  for (const struct agent_view *input = op->inputs; input < op->inputs + op->input_count; input++)
    if (input->notes.knowledge >= KNOWN_BOUND && input->notes.absmax > most)
      most = input->notes.absmax;
  return most;
}

/* For an op with no history, as in the first step or in a replay. A large constant is a mask. */
static bool stands_out(const struct agent_op *op, uint16_t size) {
  enum agent_family family = op->type.family;
  bool amplifies = family == AGENT_FAMILY_DIV || family == AGENT_FAMILY_RECIPROCAL ||
                   family == AGENT_FAMILY_EXP || family == AGENT_FAMILY_RSQRT ||
                   family == AGENT_FAMILY_POW;
  uint16_t inputs = largest_input(op) >> 16;
  /* Late in a run, an op that is new is a branch that was never taken before. */
  amplifies |= op->step > STEPS_BEFORE_SPIKES && op->region != REGION_INSIDE && inputs;
  if (amplifies && size > SIZE_OF(6) && size > inputs + 6 * OCTAVE)
    return true;
  return size > SIZE_OF(20) && inputs <= SIZE_OF(20) && !(op->type.traits & AGENT_OP_SELECTS);
}

static void trace_from(const struct surge *surge, struct surge_path *path) {
  static struct hop reversed[MAX_PATH_LENGTH];
  struct trail trail = {0};
  size_t count = 0;
  *path = (struct surge_path){surge->start, surge->absmax,
                              .usual = (uint32_t)surge->history.usual << 16};
  for (; surge && surge->parent && count < MAX_PATH_LENGTH; surge = find(surge->parent))
    if (surge->hop.op)
      reversed[count++] = surge->hop;
  while (count)
    trail_add_hop(&trail, reversed[--count]);
  path->hop_count = trail.hop_count;
  memcpy(path->hops, trail.hops, sizeof path->hops);
}

/* It must be far above that tensor's own peak, and above all gradients, so that a tensor which was
 * nearly zero so far does not count. */
static void note_if_gradient_spike(const struct agent_op *op, const struct surge *input) {
  uint16_t size = input->absmax >> 16;
  bool is_used = op->phase == PHASE_OPTIMIZER ||
                 (op->phase == PHASE_FORWARD && op->type.family == AGENT_FAMILY_NORM);
  if (is_used && input->hop.phase == PHASE_BACKWARD && input->absmax > gradient_spike.absmax &&
      input->history.steps_seen > STEPS_BEFORE_SPIKES && size > input->history.peak + 5 * OCTAVE &&
      size > surge_signs.gradient_peak + 2 * OCTAVE)
    trace_from(input, &gradient_spike);
}

static void add_surge(const struct agent_op *op, const struct agent_view *output,
                      union magnitude history, const struct surge *parent) {
  uint64_t key = key_of(op->id, output - op->outputs), parent_key = parent ? parent->key : 0;
  struct surge_start start = parent ? parent->start : (struct surge_start){0};
  if (!parent)
    start = (struct surge_start){op->id,
                                 op->step,
                                 op->type.name,
                                 op->forward.name,
                                 op->scope,
                                 op->site,
                                 op->phase,
                                 output->notes.absmax,
                                 history.steps_seen > 1 ? (uint32_t)history.usual << 16 : 0,
                                 largest_input(op),
                                 {0}};
  if (!start.place.batch && op->phase < PHASE_OPTIMIZER && output->notes.batch &&
      op->step == start.step)
    start.place = batches_find_large_row(output);
  bool is_shown = output->dtype != DTYPE_CONTAINER && !(op->type.traits & AGENT_OP_STANDS_IN);
  /* A selection that was not scanned stands for its input. */
  bool is_derived = parent && output->notes.flags & VIEW_DERIVED;
  uint32_t absmax = is_derived ? parent->absmax : output->notes.absmax;
  history = is_derived ? parent->history : history;
  struct surge *surge = place_of(key);
  surge->key = key;
  surge->parent = parent_key;
  surge->step = op->step;
  surge->hop =
      (struct hop){.op = is_shown ? op->type.name : 0, .site = op->site, .phase = op->phase};
  surge->absmax = absmax;
  surge->history = history;
  surge->start = start;
  /* The next step's first ops may read a weight that has jumped. */
  surge_signs.last_step = op->step + 1 + (op->phase == PHASE_OPTIMIZER && output->notes.role);
}

void surges_examine(const struct agent_op *op, const struct agent_view *output,
                    union magnitude history) {
  uint16_t size = output->notes.absmax >> 16;
  bool has_history = history.steps_seen > 1;
  bool starts = has_history ? size > history.usual + SURGE_RISE
                            : history.steps_seen && size > SIZE_OF_16 && stands_out(op, size);
  if (output->notes.classes || lock_any_held() || !(starts || reads_a_surge(op)))
    return;
  bool passes_on = has_history ? size > history.usual + RISE_TO_PASS_ON
                   : history.steps_seen
                       ? size > SIZE_OF(2)
                       : output->dtype == DTYPE_CONTAINER ||
                             (view_is_float(output) && output->notes.knowledge < KNOWN_BOUND);
  lock_take(LOCK_BLAME);
  const struct surge *parent = steepest_input(op, output);
  if (parent)
    note_if_gradient_spike(op, parent);
  /* A slight rise in an input does not explain a steep one here. */
  if (parent && starts && has_history && parent->start.usual &&
      (size - history.usual) > 2 * steepest_rise(parent) + 3 * OCTAVE)
    parent = NULL;
  if (starts || (parent && passes_on))
    add_surge(op, output, history, parent);
  lock_drop(LOCK_BLAME);
}

static uint64_t zero_gradient_key(uint64_t step, uint64_t elements) {
  return step << 32 | (uint32_t)hash_combine(1, elements);
}

void surges_note_gradient(const struct agent_op *op, const struct agent_view *output,
                          uint16_t peak) {
  uint64_t key = zero_gradient_key(op->step, view_elements(output));
  if (peak > surge_signs.gradient_peak)
    surge_signs.gradient_peak = peak;
  if (!output->notes.absmax)
    atomic_store_explicit(
        &surge_signs.zero_gradients[key % ARRAY_LENGTH(surge_signs.zero_gradients)], key,
        memory_order_relaxed);
}

bool surges_saw_zero_gradient(uint64_t step, uint64_t elements) {
  uint64_t key = zero_gradient_key(step, elements);
  return surge_signs.zero_gradients[key % ARRAY_LENGTH(surge_signs.zero_gradients)] == key;
}

/* A number may be the loss, which falls, so it is compared with its recent size. */
bool surges_call_for_replay(const struct agent_op *region, const struct agent_view *output) {
  uint32_t slot = output - region->outputs;
  if (output->notes.knowledge < KNOWN_BOUND || output->notes.classes || output->notes.role ||
      (slot >= SURGE_OUTPUTS && output->rank))
    return false;
  union magnitude history = {.word = magnitudes_find(magnitudes_key(region, slot))->word};
  uint16_t size = output->notes.absmax >> 16;
  return history.steps_seen > STEPS_BEFORE_SPIKES && history.usual &&
         size > history.usual + SURGE_RISE && size + 2 * OCTAVE * !output->rank > history.peak;
}

struct surge_start surges_start_of_inputs(const struct agent_op *op,
                                          const struct agent_view *output) {
  const struct surge *surge = steepest_input(op, output);
  return surge ? surge->start : (struct surge_start){0};
}

bool surges_trace(const struct agent_view *view, struct surge_path *path) {
  const struct surge *surge = surge_in(view);
  if (surge)
    trace_from(surge, path);
  return surge;
}

bool surges_take_gradient_spike(struct surge_path *path) {
  if (!gradient_spike.absmax)
    return false;
  *path = gradient_spike;
  gradient_spike.absmax = 0;
  return true;
}
