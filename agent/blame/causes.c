#include "agent/blame/causes.h"

#include "agent/blame/outbox.h"
#include "agent/blame/state.h"
#include "common/settings/options.h"

/* Copying this much each second costs a small part of one percent. */
#define LEAST_ALLOWANCE_PER_SECOND 16e6

static struct cause *find(uint64_t key) {
  uint64_t id = memo_find(&blame.causes.ids, key);
  return id ? &blame.causes.all[id - 1] : NULL;
}

static double allowance_per_second(void) {
  double wanted = (double)options_get()->save_size;
  return wanted > LEAST_ALLOWANCE_PER_SECOND ? wanted : LEAST_ALLOWANCE_PER_SECOND;
}

static struct cause *cause_of(const struct origin *origin) {
  struct cause *cause = find(origin->cause_key);
  if (cause)
    return cause;
  if (blame.causes.count == MAX_CAUSES) {
    outbox_post_limit(LIMIT_CAUSES);
    return NULL;
  }
  cause = &blame.causes.all[blame.causes.count++];
  *cause = (struct cause){.tally.cause = blame.causes.count,
                          .first_step = origin->step,
                          .scope = origin->details.scope,
                          .allowance = (int64_t)allowance_per_second(),
                          .refilled_ns = origin->time_ns};
  memo_put(&blame.causes.ids, origin->cause_key, blame.causes.count);
  return cause;
}

void cause_count(struct origin *origin) {
  struct cause *cause = cause_of(origin);
  if (!cause)
    return;
  cause->tally.last_step = origin->step;
  if (!cause->tally.count++)
    cause->first_origin = origin_retain(origin);
  /* Posting at each doubling keeps a killed run's count within a factor of two, in few records. */
  if (cause->tally.count >= 2 * cause->posted_count)
    outbox_post_cause(cause);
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

/* An origin from before a fork is new to this journal. NULL for a mask. */
static struct cause *listed_cause_of(struct origin *origin) {
  struct cause *cause = origin->is_mask ? NULL : cause_of(origin);
  if (cause && !cause->tally.count)
    cause_count(origin);
  return cause;
}

void cause_mark_escaped(struct origin *origin) {
  struct cause *cause = listed_cause_of(origin);
  if (!cause || cause->tally.escaped)
    return;
  cause->tally.escaped = true;
  outbox_post_cause(cause);
}

void cause_mark_sent(struct origin *origin, const struct collective *collective) {
  struct cause *cause = listed_cause_of(origin);
  if (!cause)
    return;
  struct sending *sent = &cause->tally.sent;
  if (!cause->tally.was_sent) {
    cause->tally.was_sent = true;
    cause->sent_group = collective->group;
    sent->first_step = blame.now.step;
    sent->first_sequence = collective->sequence;
    outbox_post_cause(cause);
  }
  sent->last_step = blame.now.step;
  if (collective->group == cause->sent_group && collective->sequence)
    sent->last_sequence = collective->sequence;
}

void cause_note_rule(const struct origin *origin, const struct rule *rule) {
  struct cause *cause = find(origin->cause_key);
  if (!cause)
    return;
  if (!cause->tally.rule)
    outbox_post_cause(cause);
  cause->tally.rule = rule->name;
  cause->tally.reason = rule->reason;
}

void cause_join_finding(uint64_t cause_key, uint32_t finding) {
  struct cause *cause = find(cause_key);
  if (!cause || cause->tally.finding)
    return;
  cause->tally.finding = finding;
  outbox_post_cause(cause);
}

bool cause_is_routine(const struct origin *origin) {
  const struct cause *cause = find(origin->cause_key);
  return cause && !cause->root_of && !origin->finding && cause->first_step < blame.now.step;
}

uint32_t cause_id(const struct origin *origin) {
  return memo_find(&blame.causes.ids, origin->cause_key);
}

uint32_t cause_root_of(const struct origin *origin) {
  const struct cause *cause = find(origin->cause_key);
  return cause && cause->root_of > blame.roots.retired ? cause->root_of : 0;
}

void cause_set_root_of(const struct origin *origin, uint32_t finding) {
  struct cause *cause = cause_of(origin);
  if (!cause)
    return;
  cause->root_of = cause->tally.finding = finding;
  outbox_post_cause(cause);
}

void causes_post_all(void) {
  for (uint32_t i = 0; i < blame.causes.count; i++)
    outbox_post_cause(&blame.causes.all[i]);
}
