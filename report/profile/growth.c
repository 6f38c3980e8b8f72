#include "report/profile/growth.h"

#include "common/filter/filter.h"
#include "report/profile/steps.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Level k has buckets of 4^k steps that count back from the end, so that the last steps of a long
 * run are seen as finely as those of a short one. */
#define LEVELS 9
#define BUCKETS 48
#define MAX_SERIES 20000

/* Healthy training grows too, but slows down. So growth must keep at least this share of its pace
 * in each quarter of its span, and get large. */
#define LEAST_PACE 0.35
#define LEAST_DOUBLINGS 5
#define LEAST_VALUE 100
#define LEAST_POINTS 12
#define LEAST_POINTS_BEFORE_FINDING 5

struct series {
  struct op_place place;
  enum dtype dtype;
  bool may_be_scaled, is_state;
  float most;
  float buckets[LEVELS][BUCKETS];
};

void growth_start(struct growth *growth, struct process *process) {
  static struct finding finding;
  uint64_t last = process->totals.steps;
  *growth = (struct growth){
      process, .end_step = process->info.last_step < last ? process->info.last_step : last};
  LIST_EACH (record, process->findings) {
    struct wire fields = *record;
    wire_finding(&fields, &finding);
    if (!fields.failed && finding.origin != ORIGIN_FILTER && finding.step <= growth->end_step) {
      growth->end_step = finding.step;
      growth->ends_in_finding = true;
    }
  }
}

static bool is_power_of_two(float number) {
  return frexpf(number, &(int){0}) == 0.5F;
}

void growth_take(const struct magnitude *sample, void *context) {
  struct growth *growth = context;
  if (sample->step > growth->end_step || !isfinite(sample->absmax))
    return;
  size_t index = key_map_add(&growth->places, sample->key, MAX_SERIES);
  if (index == KEY_ABSENT)
    return;
  if (index == growth->series.count) {
    /* A loss scaler doubles the loss and the gradients on purpose, until they overflow. */
    bool is_unscaled =
        sample->is_state || (sample->place.phase <= PHASE_FORWARD && !sample->is_scalar);
    *LIST_ADD(growth->series) = (struct series){
        sample->place, sample->dtype, .may_be_scaled = !is_unscaled, .is_state = sample->is_state};
  }
  struct series *series = &growth->series.items[index];
  series->most = sample->absmax > series->most ? sample->absmax : series->most;
  uint64_t age = growth->end_step - sample->step;
  int level = 0;
  while (level < LEVELS && age >> 2 * level >= BUCKETS)
    level++;
  if (level == LEVELS || sample->classes || (sample->is_scalar && is_power_of_two(sample->absmax)))
    return;
  float *bucket = &series->buckets[level][age >> 2 * level];
  *bucket = sample->absmax > *bucket ? sample->absmax : *bucket;
}

/* Oldest first. */
struct curve {
  int count;
  double step[BUCKETS], bits[BUCKETS];
};

static struct curve curve_of(const struct growth *growth, const struct series *series, int level) {
  struct curve curve = {0};
  for (int age = BUCKETS; age-- > 0;) {
    if (series->buckets[level][age] <= 0)
      continue;
    curve.step[curve.count] = (double)growth->end_step - (double)((uint64_t)age << 2 * level);
    curve.bits[curve.count++] = log2f(series->buckets[level][age]);
  }
  bool is_current =
      curve.count && (double)growth->end_step - curve.step[curve.count - 1] <= 3 << 2 * level;
  return is_current ? curve : (struct curve){0};
}

/* The larger of two neighbours, which evens out a tensor that swings from step to step. */
static double height(const struct curve *curve, int point) {
  return point ? fmax(curve->bits[point], curve->bits[point - 1]) : curve->bits[0];
}

static bool grows_from(const struct curve *curve, int first) {
  int last = curve->count - 1;
  double rise = height(curve, last) - height(curve, first);
  double slope = rise / (curve->step[last] - curve->step[first]);
  for (int quarter = 0; quarter < 4; quarter++) {
    int from = first + (last - first) * quarter / 4,
        to = first + (last - first) * (quarter + 1) / 4;
    /* Growth that speeds up starts slowly. */
    double pace = quarter < 2 ? LEAST_PACE / 3 : LEAST_PACE;
    if (height(curve, to) - height(curve, from) <
        pace * slope * (curve->step[to] - curve->step[from]))
      return false;
  }
  return rise >= LEAST_DOUBLINGS;
}

/* The span from `first` may start before the growth does. Returns its last flat point. */
static int find_onset(const struct curve *curve, int first) {
  double floor = curve->bits[first];
  int onset = first;
  for (int point = first; point < curve->count - 2; point++) {
    floor = fmin(floor, curve->bits[point]);
    onset = curve->bits[point] <= fmax(floor, curve->bits[first]) + 0.25 ? point : onset;
  }
  return onset;
}

static double slope_since(const struct curve *curve, int first) {
  double count = curve->count - first, step_mean = 0, bits_mean = 0, spread = 0, together = 0;
  for (int i = first; i < curve->count; i++) {
    step_mean += curve->step[i] / count;
    bits_mean += curve->bits[i] / count;
  }
  for (int i = first; i < curve->count; i++) {
    spread += (curve->step[i] - step_mean) * (curve->step[i] - step_mean);
    together += (curve->step[i] - step_mean) * (curve->bits[i] - bits_mean);
  }
  return together / spread;
}

static bool describe(const struct series *series, const struct curve *curve, int first,
                     struct trend *trend) {
  int last = curve->count - 1, onset = find_onset(curve, first);
  double slope = slope_since(curve, (onset + last) / 2), bits = curve->bits[last];
  enum dtype own = dtype_info(series->dtype)->part_type;
  bool fits_half = bits < log2(dtype_info(DTYPE_F16)->largest) &&
                   dtype_info(own)->largest > dtype_info(DTYPE_F16)->largest;
  if (!(slope > 0))
    return false;
  *trend = (struct trend){series->place,
                          series->dtype,
                          whole_number(curve->step[onset]),
                          whole_number(curve->step[last]),
                          exp2(curve->bits[onset]),
                          exp2(bits),
                          1 / slope,
                          .limit = fits_half ? DTYPE_F16 : own,
                          .is_state = series->is_state};
  trend->overflow_step =
      curve->step[last] + fmax(log2(dtype_info(trend->limit)->largest) - bits, 0) / slope;
  return true;
}

/* Takes the finest level that shows where the growth began. */
static bool find_trend(const struct growth *growth, struct series *series, struct trend *trend) {
  int least_points = growth->ends_in_finding ? LEAST_POINTS_BEFORE_FINDING : LEAST_POINTS;
  bool is_found = false;
  for (int level = 0; level < LEVELS && series->most >= LEAST_VALUE && !series->may_be_scaled;
       level++) {
    for (int age = 0; level && age < BUCKETS; age++)
      series->buckets[level][age / 4] =
          fmaxf(series->buckets[level][age / 4], series->buckets[level - 1][age]);
    struct curve curve = curve_of(growth, series, level);
    int first = 0;
    while (first + least_points <= curve.count && !grows_from(&curve, first))
      first++;
    if (first + least_points > curve.count || exp2(curve.bits[curve.count - 1]) < LEAST_VALUE)
      continue;
    is_found |= describe(series, &curve, first, trend);
    if (is_found && find_onset(&curve, first) > 2)
      break;
  }
  return is_found;
}

/* Inserts into a sorted array that keeps only the GROWTH_MAX_LISTED smallest items. */
static void keep_least(void *items, size_t count, const void *item, size_t size,
                       bool (*is_less)(const void *, const void *)) {
  size_t held = count < GROWTH_MAX_LISTED ? count : GROWTH_MAX_LISTED, index = 0;
  while (index < held && !is_less(item, (char *)items + index * size))
    index++;
  if (index == GROWTH_MAX_LISTED)
    return;
  char *at = (char *)items + index * size;
  memmove(at + size, at, (GROWTH_MAX_LISTED - 1 - index) * size);
  memcpy(at, item, size);
}

static double real_overflow_step(const struct trend *trend) {
  double room = log2(dtype_info(trend->dtype)->largest) - log2(trend->last_value);
  return (double)trend->last_step + room * trend->doubling_steps;
}

static bool overflows_sooner(const void *a, const void *b) {
  double first = real_overflow_step(a), second = real_overflow_step(b);
  return first != second ? first < second
                         : op_place_key(((const struct trend *)a)->place) <
                               op_place_key(((const struct trend *)b)->place);
}

/* Within one step a weight goes first, since it grows before what is computed from it. */
static bool begins_sooner(const struct trend *a, const struct trend *b) {
  if (a->first_step != b->first_step)
    return a->first_step < b->first_step;
  return a->is_state != b->is_state ? a->is_state : overflows_sooner(a, b);
}

static bool is_wider(const void *a, const void *b) {
  return ((const struct wide_tensor *)a)->absmax > ((const struct wide_tensor *)b)->absmax;
}

void growth_finish(struct growth *growth) {
  LIST_EACH (series, growth->series) {
    struct trend trend;
    if (series->most > dtype_info(DTYPE_F16)->largest)
      keep_least(growth->widest, growth->wide_count++,
                 &(struct wide_tensor){series->place, series->most}, sizeof *growth->widest,
                 is_wider);
    if (!find_trend(growth, series, &trend))
      continue;
    if (!growth->trend_count || begins_sooner(&trend, &growth->earliest))
      growth->earliest = trend;
    keep_least(growth->soonest, growth->trend_count++, &trend, sizeof trend, overflows_sooner);
  }
  growth->place_count = growth->series.count;
  key_map_free(&growth->places);
  free(growth->series.items);
  growth->series.items = NULL;
}

void growth_find(struct growth *growth, struct process *process) {
  struct magnitude_feed feed = {growth_take, .context = growth};
  growth_start(growth, process);
  if (growth->end_step + 1 >= LEAST_POINTS_BEFORE_FINDING)
    process_visit_events(process, (struct event_visitor){magnitude_feed_op, magnitude_feed_verdict,
                                                         .context = &feed});
  free(feed.waiting);
  growth_finish(growth);
}

void text_add_op_place(struct text *text, struct process *process, struct op_place place) {
  if (!place.name)
    text_add(text, "an earlier step, and read");
  else
    text_add_node_name(text, process_name(process, place.scope),
                       process_name(process, place.forward_name),
                       process_name(process, place.name));
  text_add(text, " at ");
  text_add_place(text, process_source(process, place.site), NULL);
}

static void add_pace(struct text *text, const struct trend *trend) {
  if (trend->doubling_steps < 1.5)
    text_addf(text, "growing %.2g-fold each step", exp2(1 / trend->doubling_steps));
  else
    text_addf(text, "doubling every %.0f steps", trend->doubling_steps);
}

void text_add_trend(struct text *text, const struct trend *trend) {
  add_pace(text, trend);
  bool is_own = trend->limit == dtype_info(trend->dtype)->part_type;
  text_addf(text, "; %s %s near step %.0f", is_own ? "overflows" : "would overflow",
            dtype_info(trend->limit)->name, ceil(trend->overflow_step));
  if (!is_own)
    text_addf(text, ", and overflows %s near step %.0f", dtype_info(trend->dtype)->name,
              ceil(real_overflow_step(trend)));
}

void text_add_growth_onset(struct text *text, const struct growth *growth) {
  const struct trend *trend = &growth->earliest;
  text_addf(text, "began near step %" PRIu64 " in ", trend->first_step);
  text_add_op_place(text, growth->process, trend->place);
  text_addf(text, ", which went from %.3g to %.3g by step %" PRIu64 ", ", trend->first_value,
            trend->last_value, trend->last_step);
  add_pace(text, trend);
}
