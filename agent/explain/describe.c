#include "agent/explain/describe.h"

#include "agent/base/names.h"
#include "agent/base/recording.h"
#include "agent/blame/state.h"
#include "agent/explain/faults.h"

#include <inttypes.h>
#include <string.h>

static struct finding_operand describe_operand(const struct operand_evidence *operand,
                                               agent_site site) {
  return (struct finding_operand){.facts = operand->facts,
                                  .name = agent_text_of(operand->name),
                                  .producer = agent_text_of(operand->producer),
                                  .producer_source =
                                      site_source_beside(operand->producer_site, site)};
}

static void add_source_of_size(struct text *text, const struct origin *origin) {
  const struct surge_start *start = &origin->surge;
  struct frame source = site_source_beside(start->site, origin->details.stack);
  text_addf(text, "; the size came from %s", agent_text_of(start->op));
  if (start->scope)
    text_addf(text, " in %s", agent_text_of(start->scope));
  /* The line of native code is not known yet. */
  if (is_set(source.file))
    text_addf(text, " (%s:%" PRIu32 ")", base_name(source.file), source.line);
  text_add(text, ", which reached ");
  text_add_number(text, float_of_bits(start->absmax));
  if (start->step != origin->step)
    text_addf(text, " at step %" PRIu64, start->step);
}

struct finding *describe_origin(const struct origin *origin, uint32_t cause) {
  /* Static, as the host's thread may have a small stack. */
  static struct finding finding;
  static char explanation[1024];
  memset(&finding, 0, sizeof finding);
  finding.cause = cause;
  finding.host = origin->host;
  finding.origin = origin->type;
  finding.kind = origin->kind;
  finding.phase = origin->phase;
  finding.step = origin->step;
  finding.op_id = origin->op_id;
  finding.time_ns = origin->time_ns;
  finding.op = agent_text_of(origin->op.name);
  finding.forward_op = agent_text_of(origin->forward.name);
  finding.scope = agent_text_of(origin->details.scope);
  finding.note = agent_text_of(origin->details.note);
  finding.is_from_worker = origin->details.is_from_worker;
  finding.group = agent_text_of(origin->collective.group);
  finding.sequence = origin->collective.sequence;
  site_stack(origin->details.stack, &finding.stack);

  const struct evidence *evidence = origin->evidence;
  if (evidence) {
    finding.input_count = evidence->input_count;
    for (uint32_t i = 0; i < evidence->input_count; i++) {
      finding.inputs[i] = describe_operand(&evidence->inputs[i], origin->details.stack);
      finding.positions[i] = evidence->inputs[i].position;
    }
    finding.output = describe_operand(&evidence->output, origin->details.stack);
    finding.call = evidence->call;
    finding.scalar_count = evidence->scalar_count;
    memcpy(finding.scalars, evidence->scalars, sizeof finding.scalars);
  }

  const struct fault *fault = fault_of(origin);
  struct text text = TEXT_OVER(explanation);
  finding.fault = fault->name;
  finding.culprit = fault_explain(fault, origin, &text);
  const struct operand_evidence *culprit = evidence && finding.culprit < evidence->input_count
                                               ? &evidence->inputs[finding.culprit]
                                               : NULL;
  bool is_named_already = culprit && culprit->producer == origin->surge.op &&
                          culprit->producer_site == origin->surge.site;
  if (fault->is_overflow && origin->surge.op_id && !is_named_already)
    add_source_of_size(&text, origin);
  finding.explanation = explanation;
  finding.hint = fault_hint(fault, origin);
  return &finding;
}

void describe_path(struct finding *finding, const struct trail *trail) {
  static char hint[512];
  struct text text = TEXT_OVER(hint);
  text_add(&text, finding->hint);
  if (trail->crossed_region && !(trail->origin->op.traits & AGENT_OP_REGION))
    text_add(&text, "; as the path crosses a compiled region, confirm it with TFC_UNFUSE=1");
  if (trail->crossed_number)
    text_add(&text,
             "; the program read the value as a number, so the rest of the path is inferred");
  if (trail->is_guessed)
    text_add(&text, "; the link to this line is a guess, as the value was copied out of sight");
  for (uint32_t i = 0; trail->is_guessed && i < finding->stack.count; i++)
    finding->stack.frames[i].guessed = true;
  finding->hint = hint;

  describe_hops(finding, trail->hops, trail->hop_count, trail->origin->details.stack);
}

void describe_hops(struct finding *finding, const struct hop *hops, uint32_t count,
                   agent_site start) {
  static char notes[FINDING_MAX_HOPS][64];
  finding->hop_count = count;
  for (uint32_t i = 0; i < count; i++) {
    const struct hop *hop = &hops[i];
    struct text note = TEXT_OVER(notes[i]);
    if (hop->made_nan)
      text_add(&note, "NaN");
    if (hop->symbol) {
      text_add(&note, ": ");
      text_add_number(&note, hop->left);
      text_addf(&note, " %c ", hop->symbol);
      text_add_number(&note, hop->right);
    }
    finding->path[i] =
        (struct finding_hop){agent_text_of(hop->op), notes[i], hop->phase, hop->omitted_before,
                             site_source_beside(hop->site, start)};
  }
}

/* ---- What only the harm can tell ---- */

static bool is_squared_gradient(const char *name) {
  static const char *const parts[] = {"exp_avg_sq", "square_avg", "(sum)", "velocity", ".nu["};
  for (size_t i = 0; i < ARRAY_LENGTH(parts); i++)
    if (strstr(name, parts[i]))
      return true;
  return false;
}

/* A file may hold data as well as weights, so it is a checkpoint if its values became state. */
void describe_harm(struct finding *finding, const struct harm *harm) {
  static char explanation[1536];
  const struct trail *trail = &harm->trail;
  const struct origin *origin = trail->origin;
  const char *state = agent_text_of(trail->in_state ? trail->state_name : harm->sink_name);
  const char *operand = strstr(finding->explanation, ": ");
  struct text text = TEXT_OVER(explanation);
  bool is_state = trail->in_state || (harm->sink == SINK_STATE && !trail->training_op_id);
  if (origin->type == ORIGIN_ENTERED && origin->details.file && is_state) {
    text_addf(&text, "%s holds this value, in %s%s", agent_text_of(origin->details.file),
              *state ? state : "a weight", operand ? operand : "");
    finding->fault = "bad-checkpoint";
    finding->hint = "load an earlier checkpoint: this one was damaged, or saved after the fault";
  } else if (origin->type != ORIGIN_BIRTH &&
             (origin->details.setting || strstr(state, "learning_rate"))) {
    text_add(&text, origin->details.setting ? agent_text_of(origin->details.setting)
                                            : "the learning rate is not finite");
    finding->fault = "bad-setting";
    finding->hint = "look at the code that computes it: a schedule often fails at its first step, "
                    "or past its last";
  } else if (harm->sink == SINK_STATE && origin->kind == VALUE_POS_INF &&
             is_squared_gradient(state) && origin->phase == PHASE_OPTIMIZER) {
    text_addf(&text,
              "%s; each update divides by %s, so the weight stays finite and no longer moves",
              finding->explanation, state);
    finding->hint = "clip the gradients, or find what made them so large; then reset the optimizer";
  } else if (fault_of(origin)->is_overflow && strstr(finding->hint, "learning rate") &&
             !blame.progress.last_update_op && origin->phase < PHASE_OPTIMIZER) {
    finding->hint =
        "no weight has been updated yet, so look at the first weights and the scale of the inputs";
  }
  finding->explanation = text.length ? explanation : finding->explanation;
}

/* ---- Epochs ---- */

struct epoch {
  _Atomic uint64_t number, first_step, ops_before;
};
static struct epoch epochs[16];
static _Atomic uint64_t epoch_count;

void agent_epoch_begins(uint64_t number) {
  struct epoch *epoch = &epochs[epoch_count++ % ARRAY_LENGTH(epochs)];
  epoch->first_step = process_totals->steps;
  epoch->ops_before = last_op_id();
  epoch->number = number + 1;
}

void describe_epoch(struct finding *finding) {
  for (uint64_t count = epoch_count, age = 1; age <= count && age <= ARRAY_LENGTH(epochs); age++) {
    const struct epoch *epoch = &epochs[(count - age) % ARRAY_LENGTH(epochs)];
    if (epoch->first_step > finding->step ||
        (finding->op_id && finding->op_id <= epoch->ops_before))
      continue;
    finding->epoch = epoch->number;
    finding->batch = epoch->number ? finding->step - epoch->first_step + 1 : 0;
    return;
  }
}
