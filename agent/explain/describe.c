#include "agent/explain/describe.h"

#include "agent/base/names.h"
#include "agent/explain/faults.h"

#include <string.h>

static struct finding_operand describe_operand(const struct operand_evidence *operand) {
  return (struct finding_operand){.facts = operand->facts,
                                  .name = agent_text_of(operand->name),
                                  .producer = agent_text_of(operand->producer),
                                  .producer_source = site_source(operand->producer_site)};
}

struct finding *describe_origin(const struct origin *origin, uint32_t cause) {
  /* Static, as the host's thread may have a small stack. */
  static struct finding finding;
  static char explanation[1024];
  memset(&finding, 0, sizeof finding);
  finding.cause = cause;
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
    for (uint32_t i = 0; i < evidence->input_count; i++)
      finding.inputs[i] = describe_operand(&evidence->inputs[i]);
    finding.output = describe_operand(&evidence->output);
    finding.scalar_count = evidence->scalar_count;
    memcpy(finding.scalars, evidence->scalars, sizeof finding.scalars);
  }

  const struct fault *fault = fault_of(origin);
  struct text text = TEXT_OVER(explanation);
  finding.fault = fault->name;
  finding.culprit = fault_explain(fault, origin, &text);
  finding.explanation = explanation;
  finding.hint = fault->hint;
  return &finding;
}

void describe_path(struct finding *finding, const struct trail *trail) {
  static char notes[FINDING_MAX_HOPS][64];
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

  finding->hop_count = trail->hop_count;
  for (uint32_t i = 0; i < trail->hop_count; i++) {
    const struct hop *hop = &trail->hops[i];
    struct text note = TEXT_OVER(notes[i]);
    if (hop->made_nan)
      text_add(&note, "NaN");
    if (hop->symbol) {
      text_add(&note, ": ");
      text_add_number(&note, hop->left);
      text_addf(&note, " %c ", hop->symbol);
      text_add_number(&note, hop->right);
    }
    finding->path[i] = (struct finding_hop){agent_text_of(hop->op), notes[i], hop->phase,
                                            hop->omitted_before, site_source(hop->site)};
  }
}
