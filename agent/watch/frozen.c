#include "agent/watch/frozen.h"

#include "agent/base/lifecycle.h"
#include "agent/base/locks.h"
#include "agent/base/names.h"
#include "agent/base/recording.h"
#include "agent/blame/surges.h"
#include "agent/device/backend.h"
#include "agent/explain/warnings.h"
#include "agent/tensor/roles.h"
#include "agent/tensor/storages.h"
#include "common/base/memo.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define PERIOD 16
/* Reading a GPU's memory waits for the GPU. */
#define GPU_PERIOD 256
#define SAMPLE_BYTES 512
#define BLOCK_BYTES (64 << 10)
#define MAX_WEIGHTS 4096
#define STEPS_TO_WARN 48
/* An expert may get no sample for a long time. At the end of a run, STEPS_TO_WARN is enough. */
#define STEPS_WITHOUT_GRADIENT 400

#define NOT_NUMBERED UINT32_MAX

enum reason { NOT_FROZEN, ROUNDS_AWAY, ZERO_GRADIENT, NO_GRADIENT, REASONS };

struct weight {
  agent_name name, op;
  agent_site site;
  enum dtype dtype;
  enum reason reason; /* that has held at every look since `since` */
  uint64_t sample_hash, whole_hash;
  uint64_t writer; /* the op that had last written it when it was seen to have no gradient */
  uint64_t since, seen, next_whole; /* steps */
  uint32_t warning;
  bool has_moved, is_confirmed, is_in_region;
};

/* Guarded by LOCK_BLAME. */
static struct {
  struct memo places;
  struct weight all[MAX_WEIGHTS];
  uint32_t count;
  uint64_t last_move; /* of any */
} weights;

bool agent_checks_weights(void) {
  return settings.check_mode != CHECK_OFF && !live_captures &&
         atomic_load_explicit(&process_totals->steps, memory_order_relaxed) % PERIOD == 1;
}

/* 0 if it cannot be read. */
static uint64_t hash_of_part(const struct agent_view *view, uint64_t start, uint64_t bytes) {
  const char *data = (const char *)view->data + start;
  if (view->device == DEVICE_CPU)
    return hash_bytes(data, bytes) | 1;
  char *block = malloc(BLOCK_BYTES);
  uint64_t hash = block ? 1 : 0;
  for (uint64_t done = 0, size; hash && done < bytes; done += size) {
    size = bytes - done < BLOCK_BYTES ? bytes - done : BLOCK_BYTES;
    bool is_read = backend_of(view)->fetch(view, data + done, block, size);
    hash = is_read ? hash_combine(hash, hash_bytes(block, size)) | 1 : 0;
  }
  free(block);
  return hash;
}

/* Where each update gives the weight new memory, it goes by its name or by its place in the op. */
static struct weight *weight_of(const struct agent_op *op, const struct agent_view *view,
                                agent_name name, uint32_t slot) {
  uint64_t key = op->region
                     ? hash_combine(hash_combine(op->graph + 1, op->site), slot)
                     : hash_combine(view->storage.id, view->storage.generation + view->offset);
  uint64_t place = memo_find(&weights.places, key);
  if (!place && weights.count < MAX_WEIGHTS && (name || op->step < PERIOD)) {
    weights.all[weights.count] = (struct weight){.since = op->step};
    memo_put(&weights.places, key, place = ++weights.count);
  }
  struct weight *weight = place ? &weights.all[place - 1] : NULL;
  if (weight) {
    weight->name = name;
    weight->dtype = view->dtype;
    weight->is_in_region = op->region;
  }
  return weight;
}

static bool is_half(enum dtype dtype) {
  return dtype == DTYPE_BF16 || dtype == DTYPE_F16;
}

/* Returns false for an op that only decays the weight. An optimizer's first number is its rate. */
static bool find_reason(const struct agent_op *op, const struct agent_view *view,
                        enum reason *reason) {
  bool has_change = false, is_zero = false;
  for (const struct agent_view *input = op->inputs; input < op->inputs + op->input_count; input++) {
    if (!view_is_float(input) || !may_explain(op, input, view) || is_old_value(input, view))
      continue;
    has_change = true;
    is_zero |= input->notes.knowledge >= KNOWN_BOUND && !input->notes.absmax && !op->region;
  }
  bool has_no_rate = op->scalar_count && op->scalars[0] == 0;
  bool has_zero_gradient = surges_saw_zero_gradient(op->step, view_elements(view));
  *reason = has_no_rate                        ? NOT_FROZEN
            : has_zero_gradient && is_zero     ? ZERO_GRADIENT
            : !is_zero && is_half(view->dtype) ? ROUNDS_AWAY
                                               : NOT_FROZEN;
  return has_change && !(op->type.traits & (AGENT_OP_SELECTS | AGENT_OP_SCATTERS));
}

static void note_reason(struct weight *weight, const struct agent_op *op, enum reason reason) {
  if (reason != weight->reason || !reason) {
    weight->since = op->step;
    weight->is_confirmed = false;
    weight->whole_hash = 0;
  }
  weight->reason = reason;
  weight->seen = op->step;
  weight->op = op->type.name;
  weight->site = op->site;
}

/* The whole is read only while the sample stands still, and seldom once it has shown that the
 * weight moves elsewhere, as a table of embeddings does. */
static void compare(struct weight *weight, const struct agent_op *op, const struct agent_view *view,
                    enum reason reason) {
  uint64_t bytes = view_bytes(view), part = bytes < SAMPLE_BYTES ? bytes : SAMPLE_BYTES;
  uint64_t sample = hash_of_part(view, (bytes - part) / 2, part), whole = 0;
  bool is_still = sample && sample == weight->sample_hash;
  bool has_moved = !is_still && weight->sample_hash;
  weight->sample_hash = sample;
  if (is_still && reason && op->step >= weight->next_whole && !weight->warning) {
    whole = hash_of_part(view, 0, bytes);
    has_moved = weight->whole_hash && whole != weight->whole_hash;
    weight->next_whole = has_moved ? 4 * op->step : 0;
  }
  weight->has_moved |= has_moved;
  weights.last_move = has_moved ? op->step : weights.last_move;
  note_reason(weight, op, has_moved || op->step < weight->next_whole ? NOT_FROZEN : reason);
  weight->is_confirmed |= whole && whole == weight->whole_hash;
  weight->whole_hash = whole && !has_moved ? whole : weight->whole_hash;
}

static bool can_be_hashed(const struct agent_op *op, const struct agent_view *view) {
  bool is_due = view->device == DEVICE_CPU ||
                (view->device == DEVICE_CUDA && op->step % GPU_PERIOD == 1 && op->step > 1);
  return is_due && view->data && view_is_float(view) && view_elements(view) &&
         view_span(view).dense && view_span(view).start == view->offset &&
         view_span(view).end - view->offset == view_bytes(view);
}

void frozen_note_update(const struct agent_op *op) {
  if (lock_any_held())
    return;
  lock_take(LOCK_BLAME);
  for (const struct agent_view *view = op->outputs; view < op->outputs + op->output_count; view++) {
    enum reason reason;
    if (view->notes.role != AGENT_ROLE_WEIGHT || !can_be_hashed(op, view) ||
        !find_reason(op, view, &reason))
      continue;
    struct weight *weight = weight_of(op, view, name_of_tensor(op, view), view - op->outputs);
    if (weight && weight->seen != op->step)
      compare(weight, op, view, reason);
  }
  lock_drop(LOCK_BLAME);
}

void agent_no_gradient(const struct agent_op *reader) {
  struct agent_op op = *reader;
  if (lock_any_held())
    return;
  op.step = process_totals->steps;
  lock_take(LOCK_BLAME);
  for (const struct agent_view *view = op.inputs; view < op.inputs + op.input_count; view++) {
    struct weight *weight = weight_of(&op, view, name_of_tensor(&op, view), 0);
    if (!weight)
      continue;
    /* It may get one between two looks, as a rarely used expert does. */
    uint64_t writer = storages_get(&view->storage).producer;
    weight->has_moved |= writer && weight->writer && writer != weight->writer;
    weight->writer = writer ? writer : weight->writer;
    note_reason(weight, &op, weight->sample_hash || weight->has_moved ? NOT_FROZEN : NO_GRADIENT);
    weight->is_confirmed = true;
  }
  lock_drop(LOCK_BLAME);
}

/* ---- Warning ---- */

/* What a region's update was cannot be seen, so if nothing moves its rate may be 0. */
static bool is_frozen(const struct weight *weight, bool has_run_ended) {
  uint64_t still = weight->seen - weight->since;
  if (!weight->reason || !weight->is_confirmed || weight->warning || still < STEPS_TO_WARN)
    return false;
  if (weight->reason == ROUNDS_AWAY)
    return !weight->is_in_region || weights.last_move >= weight->seen;
  return (has_run_ended && !weight->has_moved) ||
         (still >= STEPS_WITHOUT_GRADIENT && still >= weight->since);
}

struct group {
  struct weight first;
  uint32_t count, all;
};

static void describe_group(struct finding *warning, const void *context) {
  static const char *const faults[] = {"", "updates-round-away", "zero-gradient", "no-gradient"};
  static const char *const hints[] = {"",
                                      "keep the weights in float32 and use autocast, or use an "
                                      "optimizer with Kahan summation or stochastic rounding",
                                      "look for a dead ReLU, a saturated activation, a mask or a "
                                      "product with 0 after it; in float16, scale the loss",
                                      "if it should train, look for a detach(), a no_grad() or a "
                                      "layer that is never called; if not, freeze it"};
  static char subject[320], explanation[256];
  const struct group *group = context;
  const struct weight *weight = &group->first;
  struct text text = TEXT_OVER(subject);
  text_add(&text, weight->name ? agent_text_of(weight->name) : "a weight");
  text = TEXT_OVER(explanation);
  if (weight->reason == ROUNDS_AWAY)
    text_addf(&text, "its updates are too small for %s, and round away",
              dtype_info(weight->dtype)->name);
  else
    text_add(&text, weight->reason == NO_GRADIENT ? "the optimizer has it, but it gets no gradient"
                                                  : "its gradient is always 0, or underflows to 0");
  if (group->count > 1)
    text_addf(&text, "; that holds for %" PRIu32 " of the %" PRIu32 " weights", group->count,
              group->all);
  warning->origin = ORIGIN_FROZEN;
  warning->fault = faults[weight->reason];
  warning->phase = PHASE_OPTIMIZER;
  warning->step = weight->since;
  warning->reached_step = weight->seen;
  warning->op = agent_text_of(weight->op);
  warning->scope = agent_text_of(weight->name);
  warning->sink_name = subject;
  warning->explanation = explanation;
  warning->hint = hints[weight->reason];
  site_stack(weight->site, &warning->stack);
}

static void warn_of(enum reason reason, bool has_run_ended) {
  struct group group = {0};
  lock_take(LOCK_BLAME);
  group.all = weights.count;
  for (struct weight *weight = weights.all; weight < weights.all + weights.count; weight++) {
    if (weight->reason != reason || !is_frozen(weight, has_run_ended))
      continue;
    group.first = group.count++ ? group.first : *weight;
    weight->warning = NOT_NUMBERED;
  }
  lock_drop(LOCK_BLAME);
  uint32_t number = group.count ? warnings_add(describe_group, &group, (struct batch_row){0}) : 0;
  lock_take(LOCK_BLAME);
  for (uint32_t i = 0; number && i < weights.count; i++)
    weights.all[i].warning =
        weights.all[i].warning == NOT_NUMBERED ? number : weights.all[i].warning;
  lock_drop(LOCK_BLAME);
}

/* A warning of no gradient is withdrawn once all its weights have moved: they were only rare. */
static uint32_t take_mistaken_warning(void) {
  for (const struct weight *first = weights.all; first < weights.all + weights.count; first++) {
    uint32_t warning = first->reason || is_half(first->dtype) ? 0 : first->warning;
    for (uint32_t i = 0; warning && i < weights.count; i++)
      warning = weights.all[i].warning == warning && weights.all[i].reason ? 0 : warning;
    for (uint32_t i = 0; warning && i < weights.count; i++)
      weights.all[i].warning = weights.all[i].warning == warning ? 0 : weights.all[i].warning;
    if (warning && warning != NOT_NUMBERED)
      return warning;
  }
  return 0;
}

static void review(bool has_run_ended) {
  if (process_totals->findings)
    return;
  for (enum reason reason = ROUNDS_AWAY; reason < REASONS; reason++)
    warn_of(reason, has_run_ended);
  lock_take(LOCK_BLAME);
  uint32_t mistaken = take_mistaken_warning();
  lock_drop(LOCK_BLAME);
  warnings_amend(mistaken, "the weight has had a gradient since, so the warning is withdrawn",
                 true);
}

void frozen_step_ends(uint64_t step) {
  if (step % PERIOD == 1 && step > STEPS_TO_WARN && !lock_any_held())
    review(false);
}

static void end(void) {
  if (process_totals->ending != ENDING_EXIT || !lock_take_within(LOCK_BLAME, 1))
    return;
  lock_drop(LOCK_BLAME);
  review(true);
}

static void reset(enum reset_cause cause) {
  (void)cause;
  memo_clear(&weights.places);
  weights.count = 0;
}

AGENT_PART(PART_WATCH, .reset = reset, .end = end);
