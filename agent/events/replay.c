#include "agent/events/replay.h"

#include "agent/base/locks.h"
#include "agent/base/recording.h"
#include "agent/events/late.h"
#include "agent/tensor/scan.h"
#include "agent/tensor/storages.h"
#include "agent/tensor/view.h"
#include "common/base/memo.h"
#include "common/base/text.h"

#include <stdlib.h>

AGENT_THREAD_LOCAL bool replay_is_running;

/* By region: what its outputs held at the last run, if any was bad, and how the replay then went. A
 * region that stays bad in the same way, as one that returns a mask does, is replayed only once. */
static struct memo last_classes, last_refusal;
enum { ALL_FINITE = 1, NOT_REFUSED = 1 };

static uint64_t key_of(const struct agent_op *region) {
  uint64_t place = hash_combine(region->type.name, (uint64_t)region->site << 32 | region->scope);
  return hash_combine(place, region->forward.name);
}

struct agent_view replay_channel(const struct agent_op *region, uint32_t output) {
  struct agent_view channel = agent_channel(hash_combine(key_of(region), output) | 1, 0);
  channel.group = output + 1;
  return channel;
}

static uint64_t pattern_of_outputs(const struct agent_op *region, bool is_late) {
  uint8_t *classes = agent_needs(calloc(region->output_count, 1));
  uint64_t pattern = ALL_FINITE;
  if (!classes || (is_late && !late_probe_outputs(region, classes))) {
    free(classes);
    return pattern;
  }
  for (uint32_t i = 0; i < region->output_count; i++) {
    struct census census;
    if (!is_late && region->outputs[i].notes.classes) {
      scan_census(&region->outputs[i], &census);
      classes[i] = census_classes(&census);
    }
    if (classes[i])
      pattern = hash_combine(pattern, (uint64_t)i << 8 | classes[i]) | 2;
  }
  free(classes);
  return pattern;
}

static const char *replay(const struct agent_op *region) {
  for (const struct agent_view *input = region->inputs;
       input < region->inputs + region->input_count; input++)
    if (input->flags & AGENT_VIEW_REUSABLE && !(input->notes.flags & VIEW_RETAINED) &&
        was_overwritten(region, input))
      return "it wrote over inputs that were larger than TFC_SAVE_SIZE";
  for (uint32_t i = 0; i < region->output_count; i++) {
    struct agent_view channel = replay_channel(region, i);
    agent_forget(&channel.storage);
  }
  replay_is_running = true;
  const char *refusal = region->replay(region);
  replay_is_running = false;
  return refusal;
}

static agent_name note_on_refusal(const char *reason) {
  char note[512];
  struct text text = TEXT_OVER(note);
  text_addf(&text, "the region could not be replayed, as %s", reason);
  return agent_name_of(note);
}

/* The region's own inputs stay, for the trace and as old values, but explain nothing. */
static struct agent_view *inputs_after_replay(struct agent_op *region) {
  struct agent_view *inputs =
      agent_needs(malloc(((size_t)region->output_count + region->input_count) * sizeof *inputs));
  for (uint32_t i = 0; inputs && i < region->input_count; i++) {
    inputs[i] = region->inputs[i];
    inputs[i].group = UINT32_MAX;
  }
  for (uint32_t i = 0; inputs && i < region->output_count; i++) {
    inputs[region->input_count + i] = replay_channel(region, i);
    region->outputs[i].group = i + 1;
  }
  return inputs;
}

struct agent_view *replay_if_bad(struct agent_op *region, bool is_late) {
  if (!settings.scans_all || !region->output_count || replay_is_running || lock_any_held())
    return NULL;
  uint64_t key = key_of(region), pattern = pattern_of_outputs(region, is_late);
  if (pattern != memo_find(&last_classes, key)) {
    const char *refusal = pattern == ALL_FINITE ? NULL : replay(region);
    memo_put(&last_refusal, key, NOT_REFUSED + (refusal ? note_on_refusal(refusal) : 0));
    memo_put(&last_classes, key, pattern);
  }
  uint64_t refusal = memo_find(&last_refusal, key);
  if (pattern == ALL_FINITE || refusal != NOT_REFUSED) {
    region->note = refusal ? refusal - NOT_REFUSED : 0;
    return NULL;
  }
  struct agent_view *inputs = inputs_after_replay(region);
  region->region = inputs ? REGION_REPLAYED : REGION_UNSEEN;
  return inputs;
}
