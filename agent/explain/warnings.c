#include "agent/explain/warnings.h"

#include "agent/base/journal.h"
#include "agent/base/lifecycle.h"
#include "agent/base/locks.h"
#include "agent/base/names.h"
#include "agent/base/recording.h"
#include "agent/explain/describe.h"
#include "agent/explain/findings.h"
#include "agent/explain/helper.h"
#include "agent/explain/npy.h"
#include "common/base/log.h"
#include "common/base/memo.h"

#include <string.h>

#define MAX_WARNINGS 32

/* Guarded by LOCK_FINDINGS. */
static struct known_warning { uint64_t key, count; } known[MAX_WARNINGS];
static uint32_t known_count;

static uint64_t text_key(uint64_t key, const char *text) {
  return hash_combine(key, text ? hash_bytes(text, strlen(text)) : 0);
}

static uint64_t key_of(const struct finding *warning) {
  const struct frame *source = stack_source(&warning->stack);
  uint64_t key = text_key(text_key(warning->origin, warning->op), warning->fault);
  return source ? text_key(hash_combine(key, source->line + source->offset), source->file) : key;
}

static uint32_t publish(struct finding *warning, struct batch_row place) {
  uint64_t key = key_of(warning);
  for (uint32_t i = 0; i < known_count; i++) {
    if (known[i].key != key)
      continue;
    journal_add(RECORD_WARNING_NOTE, wire_warning_note,
                &(struct warning_note){i + 1, "", ++known[i].count, false});
    return i + 1;
  }
  if (known_count == MAX_WARNINGS)
    return 0;
  known[known_count++] = (struct known_warning){key, 1};
  warning->number = known_count;
  describe_epoch(warning);
  helper_resolve(warning);
  if (place.batch)
    npy_save_batch(warning, "warning", place);
  journal_add_vital(RECORD_WARNING, wire_finding, warning);
  findings_print(warning, true);
  return known_count;
}

uint32_t warnings_add(void (*fill)(struct finding *warning, const void *context),
                      const void *context, struct batch_row place) {
  static struct finding warning;
  lock_take(LOCK_FINDINGS);
  memset(&warning, 0, sizeof warning);
  warning.culprit = FINDING_NO_CULPRIT;
  lock_take(LOCK_BLAME);
  fill(&warning, context);
  warning.sample = batches_name_sample(place);
  lock_drop(LOCK_BLAME);
  names_catch_up();
  uint32_t number = publish(&warning, place);
  lock_drop(LOCK_FINDINGS);
  if (!number)
    agent_unwatched("warnings beyond the first 32", "mend those, and run again");
  return number;
}

void warnings_amend(uint32_t number, const char *note, bool is_withdrawn) {
  if (!number)
    return;
  lock_take(LOCK_FINDINGS);
  uint64_t count = known[number - 1].count;
  journal_add(RECORD_WARNING_NOTE, wire_warning_note,
              &(struct warning_note){number, note, count, is_withdrawn});
  if (count == 1)
    log_message(LOG_WARNING, "%s", note);
  lock_drop(LOCK_FINDINGS);
}

static void reset(enum reset_cause cause) {
  (void)cause;
  known_count = 0;
}

AGENT_PART(PART_FINDINGS, .reset = reset);
