#include "agent/blame/causes.h"

#include "agent/blame/describe.h"
#include "agent/names.h"
#include "agent/trace/trace.h"

#include <string.h>

#define SLOT_COUNT 8192
#define MAX_CAUSES 4096
/* Copying this much each second costs a small part of one percent. */
#define LEAST_ALLOWANCE_PER_SECOND 16e6

struct cause {
  uint64_t key;
  struct tally_record tally;
  uint64_t written_count, first_step;
  agent_name scope;
  uint32_t root_of;
  int64_t allowance;
  uint64_t refilled_ns;
};

static struct cause causes[SLOT_COUNT];
static uint32_t cause_total;

static struct cause *slot_for(uint64_t key) {
  size_t slot = key % SLOT_COUNT;
  while (causes[slot].tally.cause && causes[slot].key != key)
    slot = (slot + 1) % SLOT_COUNT;
  return &causes[slot];
}

static double allowance_per_second(void) {
  double wanted = (double)options_get()->save_size;
  return wanted > LEAST_ALLOWANCE_PER_SECOND ? wanted : LEAST_ALLOWANCE_PER_SECOND;
}

static struct cause *cause_of(const struct origin *origin) {
  struct cause *cause = slot_for(origin->cause_key);
  if (cause->tally.cause)
    return cause;
  if (cause_total == MAX_CAUSES) {
    agent_unwatched("harmless births beyond the first 4,096 places",
                    "they are followed but not listed");
    return NULL;
  }
  *cause = (struct cause){.key = origin->cause_key,
                          .tally.cause = ++cause_total,
                          .first_step = origin->step,
                          .scope = origin->details.scope,
                          .allowance = (int64_t)allowance_per_second(),
                          .refilled_ns = origin->time_ns};
  return cause;
}

static void write_tally(struct cause *cause) {
  cause->tally.scope = agent_text_of(cause->scope);
  cause->written_count = cause->tally.count;
  trace_add(STREAM_JOURNAL, RECORD_TALLY, wire_tally, &cause->tally);
}

void cause_count(const struct origin *origin) {
  struct cause *cause = cause_of(origin);
  if (!cause)
    return;
  cause->tally.last_step = origin->step;
  if (!cause->tally.count++)
    trace_add(STREAM_JOURNAL, RECORD_ORIGIN, wire_finding, describe_origin(origin));
  /* So a killed run's count is within a factor of two, in few records. */
  if (cause->tally.count >= 2 * cause->written_count)
    write_tally(cause);
}

int64_t *cause_allowance(const struct origin *origin) {
  struct cause *cause = cause_of(origin);
  if (!cause)
    return NULL;
  if (origin->time_ns > cause->refilled_ns) {
    double rate = allowance_per_second();
    double refilled =
        (double)cause->allowance + rate * (double)(origin->time_ns - cause->refilled_ns) / 1e9;
    cause->allowance = (int64_t)(refilled < rate ? refilled : rate);
    cause->refilled_ns = origin->time_ns;
  }
  return &cause->allowance;
}

void cause_mark_escaped(const struct origin *origin) {
  struct cause *cause = origin->is_mask ? NULL : cause_of(origin);
  if (!cause || cause->tally.escaped)
    return;
  /* An origin from before a fork is new to this journal. */
  if (!cause->tally.count)
    cause_count(origin);
  cause->tally.escaped = true;
  write_tally(cause);
}

void cause_join_finding(uint64_t cause_key, uint32_t finding) {
  struct cause *cause = slot_for(cause_key);
  if (!cause->tally.cause || cause->tally.finding)
    return;
  cause->tally.finding = finding;
  write_tally(cause);
}

bool cause_is_routine(const struct origin *origin) {
  const struct cause *cause = slot_for(origin->cause_key);
  return cause->tally.cause && !cause->root_of && !origin->finding &&
         cause->first_step < blame_moment.step;
}

uint32_t cause_id(const struct origin *origin) {
  return slot_for(origin->cause_key)->tally.cause;
}

uint32_t cause_root_of(const struct origin *origin) {
  return slot_for(origin->cause_key)->root_of;
}

void cause_set_root_of(const struct origin *origin, uint32_t finding) {
  struct cause *cause = cause_of(origin);
  if (!cause)
    return;
  cause->root_of = cause->tally.finding = finding;
  write_tally(cause);
}

void causes_flush(void) {
  for (struct cause *cause = causes; cause_total && cause < causes + SLOT_COUNT; cause++)
    if (cause->tally.cause)
      write_tally(cause);
}

void causes_forget(void) {
  if (cause_total)
    memset(causes, 0, sizeof causes);
  cause_total = 0;
}
