#include "agent/blame/precedence.h"

#include "agent/blame/causes.h"

/* ---- What cannot explain a value ---- */

static bool is_mask_of_other_kind(const struct claim *claim) {
  return claim->origin->is_mask && !claim_is_same_kind(claim);
}

static bool is_mask_of_other_sign(const struct claim *claim) {
  return claim->origin->is_mask && claim->op->type.family == AGENT_FAMILY_MATMUL &&
         !(claim->classes & claim->kind);
}

static bool is_inf_into_region(const struct claim *claim) {
  const struct origin *origin = claim->origin;
  return claim->kind == VALUE_NAN && !claim_is_same_kind(claim) && origin->type == ORIGIN_BIRTH &&
         claim->op->type.traits & ~origin->op.traits & AGENT_OP_REGION &&
         claim->op->region != REGION_REPLAYED;
}

/* ---- What makes the better claim ---- */

static bool is_not_mask(const struct claim *claim) {
  return !claim->origin->is_mask;
}

static bool was_written(const struct claim *claim) {
  return claim->origin->type != ORIGIN_UNWRITTEN;
}

static bool is_local(const struct claim *claim) {
  return claim->origin->type != ORIGIN_RECEIVED;
}

static bool is_finding(const struct claim *claim) {
  return claim->origin->finding || cause_root_of(claim->origin);
}

static bool is_unusual(const struct claim *claim) {
  return !cause_is_routine(claim->origin);
}

/* ---- What follows from an earlier finding ---- */

struct succession {
  const struct origin *origin;
  bool is_overflow;
  const struct root *root;
};

static bool is_after_poisoning(const struct succession *next) {
  return next->root->state_op_id && next->origin->op_id >= next->root->state_op_id;
}

static bool is_after_bad_loss(const struct succession *next) {
  return next->root->reached_loss && next->origin->step == next->root->loss_step &&
         next->origin->phase >= PHASE_BACKWARD;
}

static bool is_same_divergence(const struct succession *next) {
  return next->root->is_overflow && next->is_overflow;
}

/* A row has one of the three tests. Of the rows that favour, the first that tells two claims apart
 * decides, and if none does the older origin wins. A reason speaks of the value that lost. */
static const struct precedence {
  struct rule rule;
  bool (*bars)(const struct claim *claim);
  bool (*favours)(const struct claim *claim);
  bool (*follows)(const struct succession *next);
} table[] = {
    {{"mask-makes-no-nan", "it is a mask, so the op that made a NaN of it is at fault"},
     .bars = is_mask_of_other_kind},
    {{"mask-keeps-its-sign", "it is a mask, so the product that changed its sign is at fault"},
     .bars = is_mask_of_other_sign},
    {{"inf-into-region",
      "it was an Inf that went into compiled code, which may have made the NaN itself"},
     .bars = is_inf_into_region},

    {{"same-kind-first", "it met a value of the same kind as the result, NaN or Inf"},
     .favours = claim_is_same_kind},
    {{"mask-last", "it is a mask, and met a value that is not"}, .favours = is_not_mask},
    {{"unwritten-last", "it was in unwritten memory, and met a value that was written"},
     .favours = was_written},
    {{"received-last", "it came from another rank, and met a value from this one"},
     .favours = is_local},
    {{"finding-first", "it met the value of a known finding"}, .favours = is_finding},
    {{"routine-last", "it did no harm in earlier steps, and met a value that is new"},
     .favours = is_unusual},

    {{"after-poisoning", "it came after an earlier finding had poisoned the model"},
     .follows = is_after_poisoning},
    {{"after-bad-loss",
      "it came in the backward pass or update of a step whose loss was not finite"},
     .follows = is_after_bad_loss},
    {{"same-divergence", "it overflowed after an earlier finding did, as values kept growing"},
     .follows = is_same_divergence},
};
static const struct rule oldest_first = {"oldest-first", "it met an older value"};

#define EACH_ROW(row)                                                                              \
  for (const struct precedence *(row) = table; (row) < table + ARRAY_LENGTH(table); (row)++)

bool precedence_bars(const struct claim *claim) {
  EACH_ROW (row) {
    if (row->bars && row->bars(claim)) {
      cause_note_rule(claim->origin, &row->rule);
      return true;
    }
  }
  return false;
}

static bool decide(const struct claim *a, const struct claim *b, const struct rule **rule) {
  EACH_ROW (row) {
    *rule = &row->rule;
    if (row->favours && row->favours(a) != row->favours(b))
      return row->favours(a);
  }
  *rule = &oldest_first;
  return a->origin->op_id < b->origin->op_id;
}

bool precedence_favours(const struct claim *a, const struct claim *b) {
  const struct rule *rule;
  bool wins = decide(a, b, &rule);
  if (a->origin->cause_key != b->origin->cause_key)
    cause_note_rule(wins ? b->origin : a->origin, rule);
  return wins;
}

bool origin_outranks(const struct origin *a, const struct origin *b) {
  const struct rule *rule;
  return decide(&(struct claim){.origin = a}, &(struct claim){.origin = b}, &rule);
}

bool precedence_follows(const struct origin *origin, bool is_overflow, const struct root *root) {
  if (origin->step > root->last_step + 1)
    return false;
  EACH_ROW (row) {
    if (row->follows && row->follows(&(struct succession){origin, is_overflow, root})) {
      cause_note_rule(origin, &row->rule);
      return true;
    }
  }
  return false;
}
