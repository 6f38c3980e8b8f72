#include "agent/events/replay.h"

#include "agent/base/locks.h"
#include "agent/base/pool.h"
#include "agent/base/recording.h"
#include "agent/blame/blame.h"
#include "agent/blame/lineage.h"
#include "agent/blame/surges.h"
#include "agent/events/late.h"
#include "agent/events/queue.h"
#include "agent/explain/findings.h"
#include "agent/tensor/scan.h"
#include "agent/tensor/view.h"
#include "common/base/memo.h"
#include "common/base/system.h"
#include "common/settings/options.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A region that goes bad again and again may spend this on replays, and a share of the time since
 * its first. */
#define FREE_NS 1000000000U
#define TIME_SHARE 50

enum { ALL_FINITE = 1, DROPS_UPDATES = 1 << 3, SURGES = 1 << 4, KINDS = 1 << 5 };

/* Which outputs are bad, and how. */
struct pattern {
  uint64_t hash;
  unsigned kinds; /* value classes, DROPS_UPDATES and SURGES */
};

/* What is remembered of a region that has been bad. */
struct history {
  uint64_t counts[KINDS]; /* of its bad runs */
  uint64_t streak;        /* of runs with one pattern */
  uint64_t first_ns, spent_ns;
  /* Its last replay. */
  uint64_t pattern;
  enum agent_replay_end end;
  agent_name note;
  struct agent_op raised;
};

AGENT_THREAD_LOCAL bool replay_is_running;
_Atomic bool replay_is_under_way;

static struct memo last_patterns, histories; /* by region */
static _Atomic uint64_t reserved_bytes;
static AGENT_THREAD_LOCAL int64_t allocated_bytes;

/* One thread has the turn to replay, and to use histories and `running`. It is noted by process, so
 * that a forked child does not wait for a thread that it lacks. */
static _Atomic pid_t turn;
static struct {
  const struct agent_op *_Atomic region;
  const uint8_t *classes; /* of each output */
  struct history *history;
} running;

static void take_turn(void) {
  for (pid_t own = getpid(); atomic_exchange(&turn, own) == own;)
    nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
}

static uint64_t key_of(const struct agent_op *region) {
  uint64_t place = hash_combine(region->type.name, (uint64_t)region->site << 32 | region->scope);
  return hash_combine(place, (uint64_t)region->graph << 32 | region->forward.name);
}

struct agent_view replay_channel(const struct agent_op *region, uint32_t output) {
  return agent_channel(hash_combine(key_of(region), output) | 1, 0);
}

/* ---- Memory ---- */

bool agent_replay_reserve(uint64_t bytes) {
  uint64_t cap = options_get()->replay_size, own = allocated_bytes > 0 ? allocated_bytes : 0;
  if (!settings.scans_all || !cap)
    return false;
  if (atomic_fetch_add(&reserved_bytes, bytes) + bytes + own <= cap)
    return true;
  reserved_bytes -= bytes;
  return false;
}

void agent_replay_release(uint64_t bytes) {
  reserved_bytes -= bytes;
}

void replay_count_memory(int64_t bytes) {
  allocated_bytes += bytes;
}

/* ---- Replaying ---- */

static bool is_explained(const struct agent_op *region, uint32_t output) {
  struct agent_view channel = replay_channel(region, output);
  return blame_of_channel(&channel) != CHANNEL_IS_CLEAN;
}

bool agent_replay_has_bad(const struct agent_op *region, uint32_t index) {
  queue_wait_for_all();
  return is_explained(region, index);
}

bool agent_replay_explains(const struct agent_op *region) {
  queue_wait_for_all();
  for (uint32_t i = 0; i < region->output_count; i++)
    if (running.classes[i] && !is_explained(region, i))
      return false;
  return true;
}

const struct agent_op *replay_note_failure(const struct agent_op *op) {
  const struct agent_op *region = running.region;
  if (region)
    running.history->raised = (struct agent_op){.type.name = op->type.name,
                                                .forward = op->forward,
                                                .phase = op->phase,
                                                .site = op->site,
                                                .scope = op->scope};
  return region;
}

static agent_name note_on(enum agent_replay_end end, const char *why) {
  static const char *const openings[] = {
      [AGENT_REPLAY_INEXACT] = "the replay may differ from the run, as ",
      [AGENT_REPLAY_RAISED] = "uncompiled, the op fails with: ",
      [AGENT_REPLAY_REFUSED] = "the region could not be replayed, as "};
  char note[640];
  struct text text = TEXT_OVER(note);
  if (end != AGENT_REPLAY_EXACT)
    text_addf(&text, "%s%s", openings[end], why);
  return agent_name_of(note);
}

agent_name agent_replay_refusal(const char *why) {
  return note_on(AGENT_REPLAY_REFUSED, why);
}

/* The host's modes, hooks and streams are thread-local, so a new thread neither has nor harms them.
 */
static void *run_replay(void *why) {
  replay_is_running = true;
  replay_is_under_way = true;
  running.history->end = running.region->replay(running.region, why);
  queue_wait_for_all();
  replay_is_running = false;
  replay_is_under_way = false;
  allocated_bytes = 0;
  return NULL;
}

/* Returns the time that it took. */
static uint64_t replay(const struct agent_op *region, const uint8_t *classes,
                       struct history *history) {
  char reason[512];
  struct text why = TEXT_OVER(reason);
  uint64_t started_ns = clock_ns(CLOCK_MONOTONIC);
  for (uint32_t i = 0; i <= region->output_count; i++) {
    struct agent_view channel =
        replay_channel(region, i < region->output_count ? i : REPLAY_FAILURE);
    blame_forget(&channel.storage);
    late_forget(&channel.storage);
  }
  history->raised.type.name = 0;
  history->end = AGENT_REPLAY_REFUSED;
  running.classes = classes;
  running.history = history;
  running.region = region;
  pthread_t thread;
  if (region->type.traits & AGENT_OP_REPLAYS_HERE)
    run_replay(&why);
  else if (pthread_create(&thread, NULL, run_replay, &why) == 0)
    pthread_join(thread, NULL);
  else
    text_add(&why, "no thread could be started");
  running.region = NULL;
  if (history->end == AGENT_REPLAY_RAISED && !history->raised.type.name)
    history->end = AGENT_REPLAY_REFUSED;
  history->note = note_on(history->end, reason);
  return clock_ns(CLOCK_MONOTONIC) - started_ns;
}

/* ---- When to ---- */

/* A scaler or a guard inside a region drops bad gradients unseen, and only its own number tells. */
static bool tells_of_dropping(const struct agent_view *output) {
  static const int64_t first[MAX_RANK];
  bool is_scale = output->notes.role == AGENT_ROLE_LOSS_SCALE;
  return (is_scale || output->notes.role == AGENT_ROLE_DROPPED_UPDATES) &&
         view_elements(output) == 1 && view_is_readable(output) &&
         (scan_element(output, first) < 1) == is_scale;
}

static struct pattern find_pattern(const struct agent_op *region, bool is_late, uint8_t *classes) {
  struct pattern pattern = {ALL_FINITE, 0};
  if (is_late && !late_probe_outputs(region, classes))
    return pattern;
  for (uint32_t i = 0; i < region->output_count; i++) {
    const struct agent_view *output = &region->outputs[i];
    struct census census;
    if (!is_late && output->notes.classes) {
      scan_census(output, &census);
      classes[i] = census_classes(&census);
    }
    unsigned kinds = classes[i] | (tells_of_dropping(output) ? DROPS_UPDATES : 0) |
                     (surges_call_for_replay(region, output) ? SURGES : 0);
    if (kinds)
      pattern.hash = hash_combine(pattern.hash, (uint64_t)i << 8 | kinds) | 2;
    pattern.kinds |= kinds;
  }
  return pattern;
}

static struct history *history_of(uint64_t key) {
  struct history *history = (struct history *)memo_find(&histories, key);
  if (history || !(history = agent_needs(calloc(1, sizeof *history))))
    return history;
  history->first_ns = clock_ns(CLOCK_MONOTONIC);
  if (memo_add(&histories, key, (uintptr_t)history))
    return history;
  free(history);
  return NULL;
}

static bool has_time(const struct history *history) {
  return history->spent_ns < FREE_NS + (clock_ns(CLOCK_MONOTONIC) - history->first_ns) / TIME_SHARE;
}

static bool is_power_of_two(uint64_t count) {
  return (count & (count - 1)) == 0;
}

static bool has_led_to_finding(const struct agent_op *region) {
  for (uint32_t i = 0; i <= region->output_count; i++) {
    struct agent_view channel =
        replay_channel(region, i < region->output_count ? i : REPLAY_FAILURE);
    if (blame_of_channel(&channel) == CHANNEL_HAS_FINDING)
      return true;
  }
  return false;
}

/* Makes the history hold an answer for this run, and returns false if there is no time for that.
 * A mask is explained once. Other values may look the same while their cause changes, as when a
 * loss scale falls, so they are explained again the 2nd, 4th and 8th time, and so on. */
static bool find_answer(const struct agent_op *region, struct pattern pattern, bool is_as_last_time,
                        const uint8_t *classes, struct history *history) {
  bool may_be_mask = region->phase != PHASE_BACKWARD && !(pattern.kinds & ~VALUE_INF);
  uint64_t count = ++history->counts[pattern.kinds];
  history->streak = is_as_last_time ? history->streak + 1 : 1;
  bool has_answer = history->pattern == pattern.hash, goes_on = has_answer && is_as_last_time;
  bool is_due = may_be_mask ? count == 1 : is_power_of_two(count);
  bool is_wanted = !goes_on || (!may_be_mask && is_power_of_two(history->streak));
  if (is_due || (is_wanted && has_time(history))) {
    history->pattern = pattern.hash;
    uint64_t spent_ns = replay(region, classes, history);
    history->spent_ns += is_due ? 0 : spent_ns;
    return true;
  }
  if (goes_on || (has_answer && (may_be_mask || has_led_to_finding(region))))
    return true;
  history->pattern = has_answer ? 0 : history->pattern;
  return false;
}

/* The region's own inputs stay, for the trace and as old values. They explain only an output that
 * an inexact replay does not. */
static struct agent_view *inputs_after_replay(struct agent_op *region, enum agent_replay_end end) {
  struct agent_view *inputs =
      agent_needs(malloc(((size_t)region->output_count + region->input_count) * sizeof *inputs));
  for (uint32_t i = 0; inputs && i < region->input_count; i++) {
    inputs[i] = region->inputs[i];
    inputs[i].group = UINT32_MAX;
  }
  for (uint32_t i = 0; inputs && i < region->output_count; i++) {
    struct agent_view *channel = &inputs[region->input_count + i];
    *channel = replay_channel(region, end == AGENT_REPLAY_RAISED ? REPLAY_FAILURE : i);
    channel->group = i + 1;
    region->outputs[i].group = end != AGENT_REPLAY_INEXACT || is_explained(region, i) ? i + 1 : 0;
  }
  return inputs;
}

static void take_answer(struct agent_op *region, const struct history *history,
                        struct replayed *replayed) {
  region->note = history->note;
  if (history->end != AGENT_REPLAY_REFUSED)
    replayed->inputs = inputs_after_replay(region, history->end);
  if (replayed->inputs)
    region->region = REGION_REPLAYED;
  if (history->end == AGENT_REPLAY_RAISED)
    replayed->raised = history->raised;
}

void replay_if_bad(struct agent_op *region, bool is_late, struct replayed *replayed) {
  replayed->inputs = NULL;
  replayed->raised.type.name = 0;
  if (!settings.scans_all || !region->output_count || replay_has_op(region) || lock_any_held())
    return;
  if (!options_get()->replay_size) {
    region->note = note_on(AGENT_REPLAY_REFUSED, "TFC_REPLAY_SIZE is 0");
    return;
  }
  uint8_t *classes = agent_needs(pool_take(region->output_count));
  if (!classes)
    return;
  memset(classes, 0, region->output_count);
  struct pattern pattern = find_pattern(region, is_late, classes);
  uint64_t key = key_of(region);
  bool is_as_last_time = memo_find(&last_patterns, key) == pattern.hash;
  if (!is_as_last_time)
    memo_put(&last_patterns, key, pattern.hash);
  if (pattern.kinds) {
    take_turn();
    struct history *history = history_of(key);
    if (history && find_answer(region, pattern, is_as_last_time, classes, history))
      take_answer(region, history, replayed);
    else
      region->note = note_on(AGENT_REPLAY_REFUSED, "its replays have used their share of the time");
    turn = 0;
  }
  pool_return(classes);
}

enum agent_action replay_failed_region(const struct agent_op *region) {
  if (!agent_replay_reserve(0) || lock_any_held())
    return AGENT_GO_ON;
  take_turn();
  struct history *history = history_of(key_of(region));
  struct agent_op refuser = {0};
  if (history && has_time(history)) {
    history->pattern = 0;
    history->spent_ns += replay(region, NULL, history);
    refuser = history->end == AGENT_REPLAY_RAISED ? history->raised : refuser;
  }
  turn = 0;
  if (!refuser.type.name)
    return AGENT_GO_ON;
  struct agent_view channels[] = {replay_channel(region, REPLAY_FAILURE),
                                  replay_channel(region, REPLAY_FAILURE)};
  channels[1].storage = storage_in_queue(channels[1].storage);
  refuser.host = region->host;
  refuser.type.traits = AGENT_OP_VALIDATES;
  refuser.inputs = channels;
  refuser.input_count = ARRAY_LENGTH(channels);
  return findings_publish(blame_refusal(&refuser));
}
