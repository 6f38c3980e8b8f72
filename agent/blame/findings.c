#include "agent/blame/findings.h"

#include "agent/blame/causes.h"
#include "agent/blame/describe.h"
#include "agent/blame/faults.h"
#include "agent/blame/npy.h"
#include "agent/helper.h"
#include "agent/life.h"
#include "agent/names.h"
#include "agent/peers.h"
#include "agent/trace/trace.h"
#include "common/base/log.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_FINDINGS 100
/* A loose TFC_FILTER must leave room for the rest. */
#define MAX_FILTER_FINDINGS 20
#define MESSAGE_BYTES 768

struct known_finding {
  uint8_t *encoded; /* with its lines resolved; may be NULL */
  size_t encoded_bytes;
  bool is_overflow, is_match;
  bool reached_loss;
  uint64_t last_step, loss_step; /* in which it last reached a sink, and the loss */
  uint64_t state_op_id;          /* when it first reached lasting state; 0 if never */
  char message[MESSAGE_BYTES];
};

static struct known_finding known[MAX_FINDINGS];
static uint32_t known_count;
/* An origin holds its finding's number plus this, so that a forked child can tell the numbers of
 * its parent from its own. */
static uint32_t inherited_count;
static AGENT_THREAD_LOCAL const char *stop_message;

/* Whether the origin follows from a finding that is still at work. */
static bool is_consequence(const struct origin *origin, const struct known_finding *finding) {
  if (origin->step > finding->last_step + 1)
    return false;
  bool after_poisoning = finding->state_op_id && origin->op_id >= finding->state_op_id;
  bool after_bad_loss = finding->reached_loss && origin->step == finding->loss_step &&
                        origin->phase >= PHASE_BACKWARD;
  /* As values grow, one op after another overflows. */
  bool same_divergence = finding->is_overflow && fault_of(origin)->is_overflow;
  return after_poisoning || after_bad_loss || same_divergence;
}

static uint32_t find_consequence(const struct origin *origin) {
  for (uint32_t i = 0; i < known_count; i++)
    if (is_consequence(origin, &known[i]))
      return i + 1;
  return 0;
}

bool findings_explain(const struct origin *origin) {
  return find_consequence(origin);
}

static uint32_t find_same_cause(const struct finding *finding) {
  static struct finding earlier;
  for (uint32_t i = 0; i < known_count; i++) {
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
  if (life_rank())
    snprintf(who, sizeof who, "rank %" PRIu32 ": ", life_rank());
  struct finding_style style = {log_wants_colour(STDERR_FILENO), life_directory(),
                                saved ? life_shown_folder() : NULL, who};
  struct text text = TEXT_OVER(buffer);
  text_add_finding(&text, finding, &style);
  if (saved) {
    text_add_label(&text, "next", &style);
    helper_add_command(&text, "debug");
    text_add(&text, "\n");
  }
  if (log_enabled(LOG_ERROR))
    log_write(buffer, text.length);
}

static void remember(struct known_finding *entry, struct finding *finding) {
  static uint8_t encoded[FINDING_MAX_BYTES];
  struct wire wire = wire_writer(encoded, sizeof encoded);
  wire_finding(&wire, finding);
  entry->encoded_bytes = wire.at - encoded;
  entry->encoded = wire.failed ? NULL : malloc(entry->encoded_bytes);
  if (entry->encoded)
    memcpy(entry->encoded, encoded, entry->encoded_bytes);

  struct text message = TEXT_OVER(entry->message);
  text_add(&message, "tfc: ");
  text_add_headline(&message, finding);
  text_add(&message, ", at ");
  text_add_place(&message, stack_source(&finding->stack), life_directory());
  text_add(&message, ": ");
  text_add_cause(&message, finding);
  /* Hosts decode it strictly, so it must not end in half a character. */
  for (size_t at = 0, length; at < message.length; at += length)
    if (!(length = utf8_length(entry->message + at)))
      entry->message[message.length = at] = '\0';
}

/* Returns the number of the finding, which is an earlier one if its lines turn out the same. */
static uint32_t add_finding(const struct trail *trail, enum sink sink, agent_name sink_name) {
  const struct origin *origin = trail->origin;
  struct finding *finding = describe_origin(origin);
  describe_path(finding, trail);
  finding->reached = sink;
  finding->reached_step = blame_moment.step;
  finding->sink_name = agent_text_of(sink_name);
  helper_resolve(finding);
  uint32_t number = find_same_cause(finding);
  if (!number) {
    finding->number = number = ++known_count;
    known[number - 1] = (struct known_finding){.is_overflow = fault_of(origin)->is_overflow,
                                               .is_match = sink == SINK_FILTER};
    remember(&known[number - 1], finding);
    npy_save_operands(finding, origin->evidence);
    bool saved = trace_add_vital(RECORD_FINDING, wire_finding, finding);
    trace_totals->findings++;
    findings_print(finding, saved);
  }
  cause_set_root_of(origin, number);
  return number;
}

static uint32_t last_match_if_too_many(void) {
  for (uint32_t i = 0, matches = 0; i < known_count; i++)
    if (known[i].is_match && ++matches == MAX_FILTER_FINDINGS)
      return i + 1;
  return 0;
}

static uint32_t assign_finding(const struct trail *trail, enum sink sink, agent_name sink_name) {
  const struct origin *origin = trail->origin;
  if (origin->finding > inherited_count)
    return origin->finding - inherited_count;
  uint32_t number = cause_root_of(origin);
  if (!number && sink != SINK_STRICT)
    number = find_consequence(origin);
  if (!number && sink == SINK_FILTER)
    number = last_match_if_too_many();
  /* With only sinks scanned, nothing tells one cause from another. */
  if (!number && origin->type == ORIGIN_UNKNOWN)
    number = known_count;
  if (!number && known_count == MAX_FINDINGS) {
    agent_unwatched("findings beyond the first 100",
                    "they are listed under the last; fix the others");
    number = known_count;
  }
  return number ? number : add_finding(trail, sink, sink_name);
}

enum agent_verdict findings_reach(const struct trail *trail, enum sink sink, agent_name sink_name) {
  struct origin *origin = trail->origin;
  uint32_t number = assign_finding(trail, sink, sink_name);
  origin->finding = number + inherited_count;
  cause_join_finding(origin->cause_key, number);
  for (int i = 0; i < ORIGIN_MAX_RIVALS && origin->rivals[i]; i++)
    cause_join_finding(origin->rivals[i], number);

  struct known_finding *finding = &known[number - 1];
  finding->last_step = blame_moment.step;
  if (sink == SINK_LOSS) {
    finding->loss_step = finding->last_step;
    finding->reached_loss = true;
  }
  if ((sink == SINK_STATE || sink == SINK_RESULT) && !finding->state_op_id)
    finding->state_op_id = blame_moment.op_id;
  if (settings.check_mode == CHECK_REPORT)
    return AGENT_GO_ON;
  stop_message = finding->message;
  peers_announce_stop(stop_message);
  return AGENT_STOP;
}

const char *agent_stop_message(void) {
  return stop_message ? stop_message : "tfc: stopped";
}

void findings_set_stop_message(const char *message) {
  stop_message = message;
}

void findings_forget(void) {
  inherited_count += known_count;
  known_count = 0;
}
