#include "agent/watch/spikes.h"

#include "agent/base/lifecycle.h"
#include "agent/base/locks.h"
#include "agent/base/names.h"
#include "agent/base/recording.h"
#include "agent/blame/surges.h"
#include "agent/explain/describe.h"
#include "agent/explain/warnings.h"
#include "agent/tensor/scan.h"
#include "agent/trace/store.h"
#include "common/base/memo.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define WINDOW 256
#define MAX_LOSSES 8
#define CALM_TO_RECOVER 5

/* Of one place that computes a loss, in one trainer. A GAN has two. */
struct series {
  uint64_t key, count;
  float values[WINDOW], first;
  /* While it has not recovered from a spike. Values meanwhile are left out of the window. */
  uint64_t length, calm, calm_since;
  float high, latest;
  uint32_t warning;
};

struct spike {
  struct series *series; /* NULL for a gradient */
  uint64_t step;
  double value, median, high;
  struct surge_path path;
};

/* Guarded by LOCK_BLAME. */
static struct {
  struct series series[MAX_LOSSES];
  size_t series_count;
  struct spike pending; /* if its value is not 0 */
} losses;
static uint64_t trainer_count; /* outlasts a reset, as the threads keep their numbers */
static _Atomic uint64_t new_model_step;

void spikes_note_new_model(uint64_t step) {
  if (new_model_step != step)
    new_model_step = step;
}

static int compare_floats(const void *a, const void *b) {
  return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

/* A spike leaves the recent spread far behind. It must also be large beside the loss itself, and
 * beside where that began, or a hard batch would count once the loss is nearly 0. */
static bool is_spike(const struct series *series, double value, struct spike *spike) {
  static float sorted[WINDOW];
  size_t count = series->count < WINDOW ? series->count : WINDOW;
  if (count < STEPS_BEFORE_SPIKES)
    return false;
  /* The first steps are high, and soon no part of the spread. */
  size_t recent = series->count / 2 < count ? series->count / 2 + STEPS_BEFORE_SPIKES / 2 : count;
  recent = recent < count ? recent : count;
  float high = -INFINITY;
  for (size_t i = 0; i < recent; i++) {
    sorted[i] = series->values[(series->count - 1 - i) % WINDOW];
    high = sorted[i] > high ? sorted[i] : high;
  }
  if (value <= high)
    return false;
  qsort(sorted, recent, sizeof *sorted, compare_floats);
  double median = sorted[recent / 2], excess = value - median;
  spike->median = median;
  spike->high = high;
  return excess > 10 * (high - sorted[recent / 8]) && excess > 1.2 * fabs(median) &&
         (excess > series->first / 4 || excess > 1000 * fabsf(high));
}

/* Threads that train side by side on one line have a loss each. A graph's or a device's loss is
 * seen on whichever thread gets to it, so there the thread says nothing. */
static uint64_t trainer_of(const struct agent_op *reader, const struct agent_view *loss) {
  static AGENT_THREAD_LOCAL uint64_t number;
  if (reader->graph || reader->type.traits & AGENT_OP_UNORDERED || loss->device != DEVICE_CPU)
    return 0;
  if (!number)
    number = ++trainer_count;
  return number;
}

static struct series *series_of(const struct agent_op *reader, const struct agent_view *loss) {
  uint64_t key = hash_combine(hash_combine(1, reader->site), loss->notes.producer_site);
  key = hash_combine(key, trainer_of(reader, loss));
  for (size_t i = 0; i < losses.series_count; i++)
    if (losses.series[i].key == key)
      return &losses.series[i];
  struct series *series =
      &losses.series[losses.series_count < MAX_LOSSES ? losses.series_count++ : key % MAX_LOSSES];
  *series = (struct series){.key = key};
  return series;
}

static void note_value(const struct agent_op *reader, const struct agent_view *loss, double value) {
  static struct spike spike;
  struct series *series = series_of(reader, loss);
  series->latest = (float)value;
  if (series->length) {
    series->length++;
    series->calm = value <= series->high ? series->calm + 1 : 0;
    series->calm_since = series->calm == 1 ? reader->step : series->calm_since;
    return;
  }
  if (!is_spike(series, value, &spike)) {
    if (series->count < STEPS_BEFORE_SPIKES)
      series->first = fabs(value) > series->first ? (float)fabs(value) : series->first;
    series->values[series->count++ % WINDOW] = (float)value;
    return;
  }
  if (losses.pending.value != 0)
    return;
  spike.series = series;
  spike.step = reader->step;
  spike.value = value;
  if (!surges_trace(loss, &spike.path))
    spike.path =
        (struct surge_path){.start = {loss->notes.producer, reader->step, loss->notes.producer_name,
                                      .site = loss->notes.producer_site, .phase = PHASE_FORWARD}};
  losses.pending = spike;
}

void spikes_note_loss(const struct agent_op *reader, const struct agent_view *loss) {
  static const int64_t first[MAX_RANK];
  if (view_elements(loss) != 1 || loss->notes.classes || !view_is_readable(loss) ||
      settings.check_mode == CHECK_OFF || lock_any_held() || !scan_has_element(loss, first))
    return;
  lock_take(LOCK_BLAME);
  note_value(reader, loss, scan_element(loss, first));
  lock_drop(LOCK_BLAME);
}

static void add_start(struct text *text, const struct surge_start *start) {
  if (!start->absmax) {
    text_add(text, "; no earlier op was seen to leave its usual range");
    return;
  }
  text_add(text, "; this op's output reached ");
  text_add_number(text, float_of_bits(start->absmax));
  text_add(text, start->usual ? ", where it is usually at most " : ", from inputs of at most ");
  text_add_number(text, float_of_bits(start->usual ? start->usual : start->input_absmax));
}

static const char *hint_for(const struct surge_start *start) {
  return start->phase == PHASE_OPTIMIZER  ? "one update was too large: look at the learning rate "
                                            "and its schedule, and clip the gradients"
         : start->phase == PHASE_INPUT    ? "look at this batch: clip or drop its outliers"
         : start->phase == PHASE_BACKWARD ? "the slope is steep here: clip the gradients, and keep "
                                            "any divisor, root or log away from 0"
                                          : "look at this op's inputs in this batch, as for a "
                                            "divisor near 0 or an outlier, and bound its output";
}

static void describe_spike(struct finding *warning, const void *context) {
  static char explanation[512];
  const struct spike *spike = context;
  const struct surge_start *start = &spike->path.start;
  struct text text = TEXT_OVER(explanation);
  text_add(&text, spike->series ? "the loss is " : "a gradient reaches ");
  text_add_number(&text, spike->value);
  text_add(&text, ", where it had been at most ");
  text_add_number(&text, spike->high);
  add_start(&text, start);
  warning->origin = ORIGIN_SPIKE;
  warning->fault = "spike";
  warning->phase = start->phase;
  warning->step = start->step;
  warning->op_id = start->op_id;
  warning->op = agent_text_of(start->op);
  warning->forward_op = agent_text_of(start->forward);
  warning->scope = agent_text_of(start->scope);
  warning->explanation = explanation;
  warning->hint = hint_for(start);
  warning->reached = spike->series ? SINK_LOSS : SINK_STATE;
  warning->reached_step = spike->step;
  warning->sink_name = spike->series ? "the loss" : "the gradient";
  site_stack(start->site, &warning->stack);
  describe_hops(warning, spike->path.hops, spike->path.hop_count, start->site);
}

/* Returns the warning to amend, or 0. After a whole window, the new level counts as usual. */
static uint32_t take_recovery(struct series *series, uint64_t step, bool has_run_ended,
                              struct text *note) {
  bool has_recovered = series->calm >= (has_run_ended ? 1 : CALM_TO_RECOVER);
  if (!series->length || !(has_recovered || has_run_ended || series->length > WINDOW))
    return 0;
  text_addf(note,
            has_recovered ? "the loss recovered at step %" PRIu64
                          : "the loss had not recovered by step %" PRIu64 ", and was ",
            has_recovered ? series->calm_since : step);
  if (!has_recovered) {
    text_add_number(note, series->latest);
    series->count = 0;
  }
  series->length = series->calm = 0;
  return series->warning;
}

static void report_recoveries(uint64_t step, bool has_run_ended) {
  for (size_t i = 0; i < MAX_LOSSES; i++) {
    char note[128];
    struct text text = TEXT_OVER(note);
    lock_take(LOCK_BLAME);
    uint32_t warning = take_recovery(&losses.series[i], step, has_run_ended, &text);
    lock_drop(LOCK_BLAME);
    warnings_amend(warning, note, false);
  }
}

/* Gradients are large after any spike of the loss, which says it better. */
static bool take_spike(uint64_t step, struct spike *spike, bool *is_recovering) {
  bool has_loss = losses.pending.value != 0;
  struct surge_path path;
  bool has_gradient = surges_take_gradient_spike(&path);
  for (size_t i = 0; i < losses.series_count; i++) {
    *is_recovering |= losses.series[i].length;
    if (step == new_model_step && !losses.series[i].length)
      losses.series[i].count = 0;
  }
  if (has_loss)
    *spike = losses.pending;
  else if (has_gradient)
    *spike =
        (struct spike){NULL, step, float_of_bits(path.absmax), 0, float_of_bits(path.usual), path};
  losses.pending.value = 0;
  if (step < new_model_step + STEPS_BEFORE_SPIKES || process_totals->findings ||
      !(has_loss || (has_gradient && !*is_recovering)))
    return false;
  if (has_loss) {
    spike->series->length = 1;
    spike->series->high = (float)(spike->high + (spike->high - spike->median));
  }
  return true;
}

void spikes_step_ends(uint64_t step) {
  struct spike spike;
  bool is_recovering = false;
  if (lock_any_held())
    return;
  lock_take(LOCK_BLAME);
  bool has_spike = take_spike(step, &spike, &is_recovering);
  lock_drop(LOCK_BLAME);
  if (is_recovering)
    report_recoveries(step, false);
  if (!has_spike)
    return;
  lock_take(LOCK_TRACE);
  store_keep_step(spike.path.start.step);
  lock_drop(LOCK_TRACE);
  uint32_t number = warnings_add(describe_spike, &spike, spike.path.start.place);
  lock_take(LOCK_BLAME);
  if (spike.series)
    spike.series->warning = number;
  lock_drop(LOCK_BLAME);
}

static void end(void) {
  if (process_totals->ending != ENDING_EXIT || !lock_take_within(LOCK_BLAME, 1))
    return;
  lock_drop(LOCK_BLAME);
  spikes_step_ends(process_totals->steps);
  report_recoveries(process_totals->steps - 1, true);
}

static void reset(enum reset_cause cause) {
  (void)cause;
  memset(&losses, 0, sizeof losses);
}

AGENT_PART(PART_WATCH, .reset = reset, .end = end);
