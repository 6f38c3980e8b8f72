#include "agent/blame/origin.h"

#include "agent/base/names.h"
#include "agent/blame/causes.h"
#include "agent/blame/evidence.h"
#include "agent/blame/outbox.h"
#include "agent/blame/state.h"
#include "agent/blame/surges.h"
#include "common/base/memo.h"

#include <stdlib.h>
#include <string.h>

struct origin *origin_of_memory(const struct agent_op *op, enum origin_type type) {
  struct origin *origin = malloc(sizeof *origin);
  if (!origin) {
    outbox_post_limit(LIMIT_MEMORY);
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
      .details = {op->site, op->scope, op->note, op->type, false, 0, 0},
      .collective = op->collective.kind ? op->collective : (struct collective){0},
      .region = op->region,
      .host = op->host->name,
      .cause_key = hash_combine(key, (uint64_t)op->type.name << 32 | op->forward.name),
  };
  return origin;
}

static void count(struct origin *origin) {
  if (origin->type != ORIGIN_CONSTANT)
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
  if (origin->op.family == AGENT_FAMILY_ADD_QUOTIENT && op->phase == PHASE_OPTIMIZER)
    origin->op.family = AGENT_FAMILY_ADAPTIVE_UPDATE;
  if (op->host->native_sites && !origin->is_mask)
    origin->details.stack = site_with_callers(origin->details.stack);
  if (origin->details.stack != op->site || origin->details.scope != op->scope) {
    uint64_t place = (uint64_t)origin->details.stack << 32 | origin->details.scope;
    origin->cause_key = hash_combine(origin->cause_key, place);
  }
  origin->evidence =
      evidence_gather(op, sighting, origin->is_mask ? NULL : cause_allowance(origin));
  if (type == ORIGIN_BIRTH)
    origin->surge = surges_start_of_inputs(op, sighting->view);
  count(origin);
  return origin;
}

void origin_confirm(struct origin *origin, enum value_class kind) {
  if (origin->kind)
    return;
  origin->kind = kind;
  count(origin);
}

void origin_release(struct origin *origin) {
  if (!origin || --origin->references)
    return;
  evidence_free(origin->evidence);
  free(origin);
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

void trail_assign(struct trail *to, const struct trail *from) {
  origin_retain(from->origin);
  origin_release(to->origin);
  *to = *from;
}

void trail_note_op(struct trail *trail, const struct agent_op *op) {
  uint32_t traits = op->type.traits;
  trail->in_model |= traits & AGENT_OP_IN_MODEL && op->phase == PHASE_FORWARD;
  trail->in_loss |= traits & AGENT_OP_IS_LOSS || op->type.family == AGENT_FAMILY_CROSS_ENTROPY;
  trail->in_gradients |= op->phase == PHASE_BACKWARD;
  if (traits & (AGENT_OP_SAVES | AGENT_OP_TAPED) || op->phase == PHASE_BACKWARD)
    trail->training_op_id = op->id;
}

void trail_note_row(struct trail *trail, const struct agent_view *view) {
  if (view->notes.batch && trail->origin && !trail->origin->is_mask && !trail->place.batch &&
      !trail->in_state && !trail->origin->finding)
    trail->place = batches_find_bad_row(view);
}

void taint_release(struct taint *taint) {
  origin_release(taint->nan.origin);
  origin_release(taint->inf.origin);
}
