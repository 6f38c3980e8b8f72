#include "agent/explain/findings.h"

#include "agent/base/journal.h"
#include "agent/base/lifecycle.h"
#include "agent/base/locks.h"
#include "agent/base/names.h"
#include "agent/base/recording.h"
#include "agent/blame/blame.h"
#include "agent/blame/causes.h"
#include "agent/blame/evidence.h"
#include "agent/blame/origin.h"
#include "agent/blame/outbox.h"
#include "agent/blame/outcomes.h"
#include "agent/blame/roots.h"
#include "agent/blame/state.h"
#include "agent/explain/describe.h"
#include "agent/explain/faults.h"
#include "agent/explain/helper.h"
#include "agent/explain/npy.h"
#include "common/base/log.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MESSAGE_BYTES 768
#define SECONDS_TO_WAIT_AT_EXIT 30

struct known_finding {
  uint8_t *encoded; /* with its lines resolved; may be NULL */
  size_t encoded_bytes;
  char message[MESSAGE_BYTES];
};

/* Guarded by LOCK_FINDINGS. */
static struct known_finding known[MAX_FINDINGS], *last_reached;
static uint32_t known_count;

static AGENT_THREAD_LOCAL const char *stop_message;

static uint32_t find_same_cause(const struct finding *finding) {
  static struct finding earlier;
  for (uint32_t i = blame.roots.retired; i < known_count; i++) {
    if (!known[i].encoded)
      continue;
    struct wire wire = wire_reader(known[i].encoded, known[i].encoded_bytes);
    wire_finding(&wire, &earlier);
    if (finding_same_cause(finding, &earlier))
      return i + 1;
  }
  return 0;
}

void findings_print(const struct finding *finding, bool saved) {
  static char buffer[FINDING_MAX_TEXT];
  char who[32] = "";
  if (recording.rank)
    snprintf(who, sizeof who, "rank %" PRIu32 ": ", recording.rank);
  struct finding_style style = {log_wants_colour(STDERR_FILENO), recording.directory,
                                saved ? recording_shown_folder() : NULL, who, true};
  struct text text = TEXT_OVER(buffer);
  text_add_finding(&text, finding, &style);
  if (saved) {
    text_add_label(&text, "next", &style);
    helper_add_command(&text, "debug");
    text_add(&text, "\n");
  }
  if (log_enabled(finding->origin >= ORIGIN_SPIKE ? LOG_WARNING : LOG_ERROR))
    log_write(buffer, text.length);
}

static void remember(struct known_finding *kept, struct finding *finding) {
  static uint8_t encoded[FINDING_MAX_BYTES];
  struct wire wire = wire_writer(encoded, sizeof encoded);
  wire_finding(&wire, finding);
  kept->encoded_bytes = wire.at - encoded;
  kept->encoded = wire.failed ? NULL : malloc(kept->encoded_bytes);
  if (kept->encoded)
    memcpy(kept->encoded, encoded, kept->encoded_bytes);

  struct text message = TEXT_OVER(kept->message);
  text_add(&message, "tfc: ");
  text_add_headline(&message, finding);
  text_add(&message, ", at ");
  text_add_place(&message, stack_source(&finding->stack), recording.directory);
  text_add(&message, ": ");
  text_add_cause(&message, finding);
  /* Hosts decode it strictly, so it must not end in half a character. */
  for (size_t at = 0, length; at < message.length; at += length)
    if (!(length = utf8_length(kept->message + at)))
      kept->message[message.length = at] = '\0';
}

/* Returns the number of the finding, which is an earlier one if its lines turn out the same. */
static uint32_t add_finding(const struct harm *harm, uint32_t cause) {
  const struct origin *origin = harm->trail.origin;
  struct finding *finding = describe_origin(origin, cause);
  finding->reached = harm->sink;
  finding->reached_step = harm->moment.step;
  finding->sink_name = agent_text_of(harm->sink_name);
  finding->outcome = outcome_of_harm(harm);
  describe_harm(finding, harm);
  describe_path(finding, &harm->trail);
  describe_epoch(finding);
  lock_take(LOCK_BLAME);
  finding->sample = batches_name_sample(harm->trail.place);
  lock_drop(LOCK_BLAME);
  helper_resolve(finding);
  uint32_t number = find_same_cause(finding);
  if (number)
    return number;
  finding->number = ++known_count;
  remember(&known[known_count - 1], finding);
  npy_save_operands(finding, origin->evidence);
  npy_save_batch(finding, "finding", harm->trail.place);
  bool saved = journal_add_vital(RECORD_FINDING, wire_finding, finding);
  process_totals->findings++;
  findings_print(finding, saved);
  return known_count;
}

static bool is_overflow_fault(const struct origin *origin) {
  return fault_of(origin)->is_overflow;
}

/* Called with LOCK_BLAME, which it drops while it writes. */
static void publish_harm(const struct harm *harm) {
  struct origin *origin = harm->trail.origin;
  bool is_overflow = is_overflow_fault(origin);
  uint32_t number = roots_find(harm, is_overflow);
  if (!number) {
    uint32_t cause = cause_id(origin);
    evidence_pin(origin->evidence);
    lock_drop(LOCK_BLAME);
    names_catch_up();
    number = add_finding(harm, cause);
    lock_take(LOCK_BLAME);
    evidence_drop(origin->evidence);
    if (number > blame.roots.count)
      roots_add(harm, is_overflow);
    cause_set_root_of(origin, number);
  }
  roots_attach(harm, number);
  last_reached = &known[number - 1];
  origin_release(origin);
}

static void publish_limits(unsigned limits) {
  static const struct notice_record notices[LIMIT_COUNT] = {
      [LIMIT_MEMORY] = {"the origin of some non-finite values", "the process ran out of memory",
                        true},
      [LIMIT_TAINTS] = {"the origin of some non-finite values",
                        "too many tensors hold them at once; fix the first finding", false},
      [LIMIT_CAUSES] = {"harmless births beyond the first 4,096 places",
                        "they are followed but not listed", false},
      [LIMIT_FINDINGS] = {"findings beyond the first 100",
                          "they are listed under the last; fix the others", false},
  };
  for (int limit = 0; limit < LIMIT_COUNT; limit++)
    if (limits >> limit & 1)
      (notices[limit].is_blind ? agent_blind : agent_unwatched)(notices[limit].what,
                                                                notices[limit].remedy);
}

static void publish_cause(struct news *news) {
  const struct origin *origin = news->first_origin;
  if (origin) {
    VLOG("blame", 1, "a non-finite value has its origin in %s at step %" PRIu64,
         agent_text_of(origin->op.name), origin->step);
    journal_add(RECORD_ORIGIN, wire_finding, describe_origin(origin, news->tally.cause));
  }
  journal_add(RECORD_TALLY, wire_tally, &news->tally);
}

/* One rank cannot tell that the others are unharmed. */
static void publish_outcome(struct outcome_record *record) {
  char buffer[1024];
  struct text text = TEXT_OVER(buffer);
  journal_add_vital(RECORD_OUTCOME, wire_outcome, record);
  text_add(&text, "tfc: ");
  if (recording.rank)
    text_addf(&text, "rank %" PRIu32 ": ", recording.rank);
  text_addf(&text, "after finding %" PRIu32 ", %s", record->finding,
            record->has_stalled ? "most updates are being dropped; " : "");
  text_add(&text, recording.world_size > 1 ? "this rank's state is " : "the state is ");
  text_add_outcome(&text, &record->outcome);
  text_add(&text, "\n");
  if (log_enabled(LOG_ERROR))
    log_write(buffer, text.length);
}

static void publish_all(void) {
  lock_take(LOCK_BLAME);
  for (struct news news; outbox_take(&news); origin_release(news.first_origin)) {
    if (news.harm) {
      publish_harm(news.harm);
      free(news.harm);
      continue;
    }
    lock_drop(LOCK_BLAME);
    if (news.limits)
      publish_limits(news.limits);
    else if (news.outcome.finding)
      publish_outcome(&news.outcome);
    else
      publish_cause(&news);
    lock_take(LOCK_BLAME);
  }
  lock_drop(LOCK_BLAME);
}

enum agent_action findings_publish(bool has_harm) {
  enum agent_action action = AGENT_GO_ON;
  if (lock_any_held())
    return action;
  names_catch_up();
  if (has_harm) {
    lock_take(LOCK_FINDINGS);
    publish_all();
    if (settings.check_mode != CHECK_REPORT && last_reached) {
      stop_message = last_reached->message;
      lifecycle_announce_stop(stop_message);
      action = AGENT_STOP;
    }
    lock_drop(LOCK_FINDINGS);
  }
  /* Whoever has the lock comes here next, and takes what was posted meanwhile. */
  while (outbox_has_news() && lock_try(LOCK_FINDINGS)) {
    publish_all();
    lock_drop(LOCK_FINDINGS);
  }
  return action;
}

void findings_add_since_retired(struct text *text) {
  lock_take(LOCK_FINDINGS);
  for (uint32_t i = blame.roots.retired; i < known_count; i++)
    text_addf(text, "%s\n", known[i].message);
  lock_drop(LOCK_FINDINGS);
}

const char *agent_stop_message(void) {
  return stop_message ? stop_message : "tfc: stopped";
}

void findings_set_stop_message(const char *message) {
  stop_message = message;
}

static void reset(enum reset_cause cause) {
  (void)cause;
  known_count = 0;
  last_reached = NULL;
}

static void load(void) {
  blame.is_overflow = is_overflow_fault;
}

static void publish_at_exit(void) {
  if (!outbox_has_news() || !lock_take_within(LOCK_FINDINGS, SECONDS_TO_WAIT_AT_EXIT))
    return;
  publish_all();
  lock_drop(LOCK_FINDINGS);
}

static void end(void) {
  if (!blame_finish())
    return;
  publish_at_exit();
  blame_settle_outcomes(true);
  publish_at_exit();
}

AGENT_PART(PART_FINDINGS, .load = load, .reset = reset, .end = end);
