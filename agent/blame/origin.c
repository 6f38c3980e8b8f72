#include "agent/blame/origin.h"

#include "agent/blame/causes.h"
#include "agent/blame/evidence.h"
#include "agent/names.h"
#include "agent/trace/trace.h"
#include "common/base/log.h"
#include "common/base/memo.h"

#include <inttypes.h>
#include <stdlib.h>

struct moment blame_moment;

struct origin *origin_of_memory(const struct agent_op *op, enum origin_type type) {
  struct origin *origin = malloc(sizeof *origin);
  if (!origin) {
    agent_unwatched("the origin of some non-finite values", "the process ran out of memory");
    return NULL;
  }
  uint64_t key = hash_combine(type + 1, (uint64_t)op->site << 32 | op->scope);
  *origin = (struct origin){
      .references = 1,
      .type = type,
      .op = op->type,
      .forward = op->forward,
      .phase = op->phase,
      .step = op->step,
      .op_id = op->id,
      .time_ns = op->started_ns,
      .site = op->site,
      .details = {op->site, op->scope, 0, op->type},
      .cause_key = hash_combine(key, (uint64_t)op->type.name << 32 | op->forward.name),
  };
  return origin;
}

static void announce(struct origin *origin) {
  if (origin->type == ORIGIN_CONSTANT)
    return;
  VLOG("blame", 1, "a non-finite value has its origin in %s at step %" PRIu64,
       agent_text_of(origin->op.name), origin->step);
  cause_count(origin);
}

struct origin *origin_of_sighting(const struct agent_op *op, enum origin_type type,
                                  const struct sighting *sighting) {
  struct origin *origin = origin_of_memory(op, type);
  if (!origin)
    return NULL;
  origin->kind = sighting->kind;
  origin->from_mask = sighting->from_mask;
  /* A mask that was built outside the host's ops holds nothing but Inf and 0. */
  origin->is_mask = type == ORIGIN_CONSTANT || (type == ORIGIN_ENTERED && !sighting->census->nan &&
                                                sighting->census->finite_max == 0);
  if (op->host->describe)
    op->host->describe(op, &origin->details);
  origin->op = origin->details.type;
  if (op->host->native_sites && !origin->is_mask)
    origin->details.stack = site_with_callers(origin->details.stack);
  if (origin->details.stack != op->site || origin->details.scope != op->scope) {
    uint64_t place = (uint64_t)origin->details.stack << 32 | origin->details.scope;
    origin->cause_key = hash_combine(origin->cause_key, place);
  }
  origin->evidence =
      evidence_gather(op, sighting, origin->is_mask ? NULL : cause_allowance(origin));
  announce(origin);
  return origin;
}

void origin_confirm(struct origin *origin, enum value_class kind) {
  if (origin->kind)
    return;
  origin->kind = kind;
  announce(origin);
}

struct origin *origin_retain(struct origin *origin) {
  if (origin)
    origin->references++;
  return origin;
}

void origin_release(struct origin *origin) {
  if (!origin || --origin->references)
    return;
  evidence_free(origin->evidence);
  free(origin);
}

static int standing(const struct origin *origin) {
  if (origin->is_mask)
    return 0;
  if (origin->type == ORIGIN_UNWRITTEN || origin->type == ORIGIN_RECEIVED)
    return origin->type == ORIGIN_UNWRITTEN ? 1 : 2;
  return origin->finding || cause_root_of(origin) ? 5 : cause_is_routine(origin) ? 3 : 4;
}

bool origin_outranks(const struct origin *a, const struct origin *b) {
  return standing(a) != standing(b) ? standing(a) > standing(b) : a->op_id < b->op_id;
}

void origin_add_rival(struct origin *winner, const struct origin *loser) {
  if (loser->is_mask || loser->cause_key == winner->cause_key)
    return;
  for (int i = 0; i < ORIGIN_MAX_RIVALS; i++) {
    if (!winner->rivals[i] || winner->rivals[i] == loser->cause_key) {
      winner->rivals[i] = loser->cause_key;
      return;
    }
  }
}
