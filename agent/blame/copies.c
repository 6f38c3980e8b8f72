#include "agent/blame/copies.h"

#include "agent/blame/origin.h"
#include "agent/blame/state.h"
#include "agent/tensor/scan.h"

#include <math.h>

#define EACH_SOURCE(source)                                                                        \
  for (struct copy_source * (source) = blame.values.sources;                                       \
       (source) < blame.values.sources + MAX_COPY_SOURCES; (source)++)

enum match { MATCH_NONE, MATCH_GUESS, MATCH_PATTERN, MATCH_MEMORY };

static bool read_pattern(const struct agent_view *view, const struct census *census,
                         struct bad_pattern *pattern) {
  int64_t index[MAX_RANK];
  unsigned classes = census_classes(census);
  if (!view_is_readable(view) || !scan_find(view, first_class(classes), index))
    return false;
  /* A conversion to double may lose a NaN's sign, so it is read where it lies. */
  const signed char *element = (const signed char *)view->data + view_element_offset(view, index);
  bool is_negative = view->notes.digest ? signbit(scan_element(view, index))
                                        : element[dtype_info(view->dtype)->size - 1] < 0;
  *pattern = (struct bad_pattern){census->elements, census_bad(census),
                                  view_position_of(view, index), classes, is_negative};
  return true;
}

static bool is_less_useful(const struct copy_source *a, const struct copy_source *b) {
  return !a->end != !b->end ? !a->end : a->order < b->order;
}

/* A loop makes the same values again and again. They take the place of their dead forerunners, and
 * do not push out those of other causes. */
static struct copy_source *place_for(const struct agent_view *view, const struct trail *trail) {
  struct copy_source *place = blame.values.sources, *oldest_alike = NULL;
  int alike = 0;
  EACH_SOURCE(source) {
    place = is_less_useful(source, place) ? source : place;
    if (!source->trail.origin || source->trail.origin->cause_key != trail->origin->cause_key)
      continue;
    if (source->end && source->storage_id == view->storage.id)
      return source;
    alike++;
    oldest_alike = !oldest_alike || is_less_useful(source, oldest_alike) ? source : oldest_alike;
  }
  return alike >= MAX_COPY_SOURCES / 4 ? oldest_alike : place;
}

void copies_note(const struct agent_view *view, const struct census *census,
                 const struct trail *trail) {
  struct bad_pattern pattern;
  if (!trail || !trail->origin || !read_pattern(view, census, &pattern))
    return;
  struct copy_source *source = place_for(view, trail);
  struct span span = view_span(view);
  uintptr_t base = (uintptr_t)view->data - view->offset;
  trail_assign(&source->trail, trail);
  source->storage_id = view->storage.id;
  source->start = base + span.start;
  source->end = view->device == DEVICE_CPU ? base + span.end : 0;
  source->pattern = pattern;
  source->order = ++blame.values.sources_noted;
  source->step = blame.now.step;
  source->was_tested = false;
}

void copies_note_test(const struct origin *origin) {
  EACH_SOURCE(source) {
    source->was_tested |= source->trail.origin == origin;
  }
}

void copies_forget(const struct agent_storage *storage) {
  EACH_SOURCE(source) {
    if (source->storage_id == storage->id)
      source->end = 0;
  }
}

static bool holds(const struct copy_source *source, const void *address) {
  return (uintptr_t)address < atomic_load_explicit(&source->end, memory_order_relaxed) &&
         (uintptr_t)address >= atomic_load_explicit(&source->start, memory_order_relaxed);
}

bool copies_hold_address(const void *address) {
  if (!atomic_load_explicit(&blame.values.sources_noted, memory_order_relaxed))
    return false;
  EACH_SOURCE(source) {
    if (holds(source, address))
      return true;
  }
  return false;
}

/* On x86 arithmetic makes a NaN with the sign bit set, while np.nan and a parsed "nan" have it
 * clear. So a NaN with that bit cannot be a missing value, and is worth a guess at any time. */
static bool is_likely_source(const struct copy_source *source, const struct bad_pattern *pattern,
                             enum value_class kind) {
  const struct origin *origin = source->trail.origin;
  bool is_recent = source->end || blame.now.step <= source->step + 1;
  return !origin->is_mask && origin->type != ORIGIN_ENTERED &&
         ((kind == VALUE_NAN && pattern->is_negative) || (is_recent && !source->was_tested));
}

static enum match match_of(const struct copy_source *source, const struct agent_view *view,
                           const struct census *census, const struct bad_pattern *pattern,
                           enum value_class kind) {
  const struct bad_pattern *own = &source->pattern;
  bool is_nan = kind == VALUE_NAN;
  if (!source->trail.origin || !(own->classes & kind) ||
      (is_nan && own->is_negative != pattern->is_negative))
    return MATCH_NONE;
  if (view->device == DEVICE_CPU && holds(source, view->data))
    return MATCH_MEMORY;
  if (own->elements == pattern->elements && own->bad_count == pattern->bad_count &&
      own->first_position == pattern->first_position && own->bad_count < own->elements)
    return MATCH_PATTERN;
  bool looks_like_mask = !is_nan && census->finite_max == 0;
  return !looks_like_mask && is_likely_source(source, pattern, kind) ? MATCH_GUESS : MATCH_NONE;
}

struct trail copies_find(const struct agent_view *view, const struct census *census,
                         enum value_class kind) {
  struct bad_pattern pattern;
  const struct copy_source *best = NULL;
  enum match best_match = MATCH_NONE;
  if (!blame.values.sources_noted || !read_pattern(view, census, &pattern))
    return (struct trail){0};
  EACH_SOURCE(source) {
    enum match match = match_of(source, view, census, &pattern, kind);
    if (match > best_match || (best && match == best_match && source->order > best->order)) {
      best = source;
      best_match = match;
    }
  }
  struct trail trail = best ? best->trail : (struct trail){0};
  trail.is_guessed |= best_match == MATCH_GUESS;
  trail.may_be_missing |= best_match == MATCH_GUESS && !pattern.is_negative &&
                          (pattern.elements > 1 || best->pattern.elements > 1);
  origin_retain(trail.origin);
  return trail;
}
