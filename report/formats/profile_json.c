#include "report/formats/profile.h"

#include "common/filter/filter.h"

static void write_place(struct json *json, struct process *process, struct op_place place) {
  json_string(json, "op", process_name(process, place.name));
  json_string(json, "name",
              TEXT_OF(text_add_node_name, process_name(process, place.scope),
                      process_name(process, place.forward_name),
                      process_name(process, place.name)));
  json_string(json, "phase", phase_name(place.phase));
  json_frame(json, "source", process_source(process, place.site));
}

static void write_trend(struct json *json, const char *key, struct process *process,
                        const struct trend *trend) {
  json_open(json, key, '{');
  write_place(json, process, trend->place);
  json_string(json, "dtype", dtype_info(trend->dtype)->name);
  json_count(json, "first_step", trend->first_step);
  json_count(json, "last_step", trend->last_step);
  json_rounded(json, "first_absmax", trend->first_value);
  json_rounded(json, "last_absmax", trend->last_value);
  json_rounded(json, "doubling_steps", trend->doubling_steps);
  json_string(json, "limit", dtype_info(trend->limit)->name);
  json_rounded(json, "overflow_step", trend->overflow_step);
  json_close(json, '}');
}

void json_growth(struct json *json, const char *key, const struct growth *growth) {
  const char *trend = TEXT_OF(text_add_trend, growth->soonest);
  const char *place = TEXT_OF(text_add_op_place, growth->process, growth->soonest->place);
  const char *onset = TEXT_OF(text_add_growth_onset, growth);
  json_open(json, key, '{');
  json_string(json, "kind", "growth");
  json_count(json, "rank", growth->process->info.rank);
  write_place(json, growth->process, growth->soonest->place);
  json_count(json, "step", growth->soonest->last_step);
  json_string(json, "headline", TEXT_OF(text_addf, "%s is %s", place, trend));
  json_string(json, "explanation", TEXT_OF(text_addf, "the growth %s", onset));
  json_string(json, "hint", "lower the learning rate, or clip the gradients");
  json_string(json, "text", TEXT_OF(text_addf, "%s is %s", place, trend));
  json_string(json, "onset_text", onset);
  write_trend(json, "began", growth->process, &growth->earliest);
  json_count(json, "count", growth->trend_count);
  json_open(json, "tensors", '[');
  for (size_t i = 0; i < growth->trend_count && i < GROWTH_MAX_LISTED; i++)
    write_trend(json, NULL, growth->process, &growth->soonest[i]);
  json_close(json, ']');
  json_close(json, '}');
}

static void write_escaped(struct json *json, const struct entry *entry) {
  const struct finding *origin = &entry->finding;
  const char *birth = TEXT_OF(text_add_headline, origin);
  const char *headline = TEXT_OF(text_addf, "%s was read by the program", birth);
  json_open(json, NULL, '{');
  json_string(json, "kind", "escaped");
  json_count(json, "step", origin->step);
  json_count(json, "rank", entry->process->info.rank);
  json_string(json, "op", origin->op);
  json_string(json, "name", origin->scope);
  json_frame(json, "source", stack_source(&origin->stack));
  json_frame(json, "library_source", stack_library(&origin->stack));
  json_string(json, "headline", headline);
  json_string(json, "text", headline);
  json_string(json, "explanation", TEXT_OF(text_add_cause, origin));
  json_string(json, "hint", origin->hint);
  json_count(json, "count", entry->count);
  json_close(json, '}');
}

static void write_hang(struct json *json, const struct hang *hang) {
  json_open(json, NULL, '{');
  json_string(json, "kind", "hang");
  json_count(json, "step", hang->step);
  json_count(json, "rank", hang->missing_rank);
  json_string(json, "op", process_name(hang->waiter, hang->collective.name));
  json_string(json, "name", process_name(hang->waiter, hang->collective.group));
  json_frame(json, "source", process_source(hang->waiter, hang->collective.site));
  json_string(json, "headline", hang->headline);
  json_string(json, "text", hang->headline);
  json_string(json, "explanation", hang->explanation);
  json_string(json, "hint", hang->hint);
  json_close(json, '}');
}

void json_warnings(struct json *json, const struct summary *summary) {
  enum { BRIEF_ESCAPED = 5 };
  size_t growths = 0, escaped = 0;
  LIST_EACH (entry, summary->origins) {
    escaped += entry_has_escaped(*entry);
  }
  if (!summary->knows_growth && !escaped && !summary->warnings.count && !summary->hangs.count) {
    json_null(json, "warnings");
    return;
  }
  json_open(json, "warnings", '[');
  LIST_EACH (hang, summary->hangs) {
    write_hang(json, hang);
  }
  LIST_EACH (warning, summary->warnings) {
    json_warning(json, *warning);
  }
  LIST_EACH (growth, summary->growths) {
    if (growth_warns(growth) && !(json->is_brief && growths++))
      json_growth(json, NULL, growth);
  }
  escaped = 0;
  LIST_EACH (entry, summary->origins) {
    if (entry_has_escaped(*entry) && !(json->is_brief && escaped++ >= BRIEF_ESCAPED))
      write_escaped(json, *entry);
  }
  json_close(json, ']');
}

static void write_steps(struct json *json, const struct profile *profile) {
  const struct steps *steps = &profile->steps;
  if (steps->first == steps->end) {
    json_null(json, "step_time");
    return;
  }
  json_open(json, "step_time", '{');
  json_count(json, "first_step", steps->all.items[steps->first].step);
  json_count(json, "last_step", steps->all.items[steps->end - 1].step);
  json_count(json, "warm_up_steps", steps->warm_up);
  json_count(json, "traced_steps", profile->time.step_count);
  json_bool(json, "is_whole_run", steps->is_whole_run);
  json_count(json, "median_ns", whole_number(steps->median_ns));
  json_count(json, "mean_ns", whole_number(steps->mean_ns));
  json_count(json, "p10_ns", whole_number(steps->low_ns));
  json_count(json, "p90_ns", whole_number(steps->high_ns));
  json_close(json, '}');
}

static void write_split(struct json *json, struct profile *profile) {
  json_open(json, "phases", '{');
  for (int phase = 0; phase <= TIME_IDLE; phase++) {
    double ns = (double)profile->time.phase_ns[phase];
    const struct wait *wait = phase == PHASE_INPUT || phase == TIME_IDLE
                                  ? profile_longest_wait(profile, phase == PHASE_INPUT)
                                  : NULL;
    json_open(json, share_name(phase), '{');
    json_count(json, "ns_per_step", whole_number(profile_per_step(profile, ns)));
    json_rounded(json, "share", profile_share(profile, ns));
    if (wait) {
      json_frame(json, "source", process_source(profile->process, wait->site));
      json_frame(json, "after", process_source(profile->process, wait->site_before));
    }
    json_close(json, '}');
  }
  json_close(json, '}');
}

static void write_groups(struct json *json, struct profile *profile, enum grouping grouping,
                         size_t rows) {
  const group_list *groups = &profile->groups[grouping];
  json_open(json, (const char *[]){"ops", "lines", "scopes"}[grouping], '[');
  for (size_t i = 0; i < groups->count && i < rows; i++) {
    const struct group *group = &groups->items[i];
    json_open(json, NULL, '{');
    json_string(json, "name", group_name(profile, grouping, group));
    json_count(json, "calls", group->calls);
    json_count(json, "self_ns", group->self_ns);
    json_rounded(json, "share", (double)group->self_ns / ((double)profile->self_ns + 1e-9));
    json_frame(json, "source", process_source(profile->process, group->place.site));
    json_close(json, '}');
  }
  json_close(json, ']');
}

static void write_holding(struct json *json, struct profile *profile,
                          const struct holding *holding) {
  json_count(json, "step", holding->step);
  write_place(json, profile->process, holding->place);
  json_open(json, "holders", '[');
  for (const struct holder *holder = holding->holders;
       holder < holding->holders + holding->holder_count; holder++) {
    json_open(json, NULL, '{');
    write_place(json, profile->process, holder->place);
    json_count(json, "bytes", holder->bytes);
    json_count(json, "tensors", holder->tensors);
    json_optional(json, "largest", TEXT_OF(text_add_holder_example, profile, holder));
    json_close(json, '}');
  }
  json_close(json, ']');
}

static void write_memory(struct json *json, struct profile *profile) {
  const struct heap *heap = &profile->heap;
  json_open(json, "memory", '[');
  for (const struct heap_device *device = heap->devices;
       device < heap->devices + heap->device_count; device++) {
    if (!device->peak.bytes)
      continue;
    json_open(json, NULL, '{');
    json_string(json, "device",
                TEXT_OF(text_addf, "%s:%u", device_type_name(device->code & 3), device->code >> 2));
    json_bool(json, "estimated", heap->is_estimate);
    json_bool(json, "partial", heap->is_partial);
    json_count(json, "peak_bytes", device->peak.bytes);
    write_holding(json, profile, &device->peak);
    json_count(json, "start_ns", heap->times.first);
    json_count(json, "end_ns", heap->times.last);
    json_integers(json, "live_bytes", (const int64_t *)device->series, HEAP_POINTS);
    json_close(json, '}');
  }
  json_close(json, ']');
  if (!heap->shortage) {
    json_null(json, "out_of_memory");
    return;
  }
  json_open(json, "out_of_memory", '{');
  json_string(json, "text", TEXT_OF(text_add_shortage, profile));
  json_count(json, "asked_bytes", heap->shortage->bytes);
  json_count(json, "live_bytes", heap->at_shortage.bytes);
  write_holding(json, profile, &heap->at_shortage);
  json_close(json, '}');
}

static void write_magnitudes(struct json *json, const struct growth *growth) {
  json_open(json, "warnings", '[');
  if (growth_warns(growth))
    json_growth(json, NULL, growth);
  json_close(json, ']');
  json_count(json, "beyond_float16_count", growth->wide_count);
  json_open(json, "beyond_float16", '[');
  for (size_t i = 0; i < growth->wide_count && i < GROWTH_MAX_LISTED; i++) {
    json_open(json, NULL, '{');
    write_place(json, growth->process, growth->widest[i].place);
    json_rounded(json, "absmax", growth->widest[i].absmax);
    json_close(json, '}');
  }
  json_close(json, ']');
}

void json_profile_keys(struct json *json, struct profile *profile, size_t rows) {
  json_count(json, "schema", 1);
  json_count(json, "rank", profile->process->info.rank);
  json_count(json, "pid", profile->process->info.pid);
  json_string(json, "bound", bound_name(profile->bound));
  json_string(json, "verdict", profile->bottleneck);
  json_string(json, "advice", profile->advice);
  write_steps(json, profile);
  write_split(json, profile);
  if (profile->gpu_busy > 0)
    json_rounded(json, "gpu_busy", profile->gpu_busy);
  else
    json_null(json, "gpu_busy");
  for (enum grouping grouping = 0; grouping < GROUPING_COUNT; grouping++)
    write_groups(json, profile, grouping, rows);
  write_memory(json, profile);
  write_magnitudes(json, &profile->growth);
}

void json_pace(struct json *json, const struct ranks_pace *pace) {
  if (pace->straggler) {
    json_open(json, "straggler", '{');
    json_count(json, "rank", pace->straggler->rank);
    json_string(json, "host", pace->straggler->host);
    json_rounded(json, "delay_ns", pace->delay_ns);
    json_string(json, "text", TEXT_OF(text_add_pace, pace));
    json_close(json, '}');
  } else {
    json_null(json, "straggler");
  }
  json_open(json, "ranks", '[');
  LIST_EACH (rank, pace->ranks) {
    json_open(json, NULL, '{');
    json_count(json, "rank", rank->rank);
    json_rounded(json, "step_ns", rank->step_ns);
    json_rounded(json, "waiting_ns", rank->waiting_ns);
    json_close(json, '}');
  }
  json_close(json, ']');
}
