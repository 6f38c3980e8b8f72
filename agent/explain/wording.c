/* Words a fault with the operands that were seen. */
#include "agent/explain/faults.h"

#include <inttypes.h>
#include <math.h>

static uint32_t operand_count(const struct origin *origin) {
  return origin->evidence ? origin->evidence->input_count + origin->evidence->scalar_count : 0;
}

/* NULL for a scalar. */
static const struct operand_facts *input_facts(const struct origin *origin, uint32_t operand) {
  const struct evidence *evidence = origin->evidence;
  return evidence && operand < evidence->input_count ? &evidence->inputs[operand].facts : NULL;
}

bool operand_value(const struct origin *origin, uint32_t operand, double *value) {
  if (operand >= operand_count(origin))
    return false;
  const struct operand_facts *facts = input_facts(origin, operand);
  *value =
      facts ? facts->value : origin->evidence->scalars[operand - origin->evidence->input_count];
  return !facts || facts->has_element;
}

double operand_magnitude(const struct origin *origin, uint32_t operand) {
  const struct operand_facts *facts = input_facts(origin, operand);
  double value;
  if (operand_value(origin, operand, &value))
    return fabs(value);
  return facts && facts->counted ? facts->census.finite_max : 0;
}

static bool holds_inf(const struct origin *origin, uint32_t operand) {
  const struct operand_facts *facts = input_facts(origin, operand);
  double value;
  if (operand_value(origin, operand, &value))
    return isinf(value);
  return facts && facts->counted && census_classes(&facts->census) & VALUE_INF;
}

uint32_t subject_operand(const struct origin *origin, enum subject subject) {
  uint32_t found = NO_OPERAND;
  for (uint32_t i = 0; i < operand_count(origin); i++) {
    double value, magnitude = operand_magnitude(origin, i);
    if ((subject == SUBJECT_FIRST && i == 0) || (subject == SUBJECT_SECOND && i == 1) ||
        (subject == SUBJECT_INF && holds_inf(origin, i)))
      return i;
    bool is_zero = input_facts(origin, i) && operand_value(origin, i, &value) && value == 0;
    bool is_largest = isfinite(magnitude) && magnitude > operand_magnitude(origin, found);
    if ((subject == SUBJECT_ZERO && is_zero) || (subject == SUBJECT_LARGEST && is_largest))
      found = i;
  }
  return found;
}

/* How many elements are like `value`, where that is worth saying. */
static uint64_t count_alike(const struct census *census, double value, enum subject subject) {
  if (value_class_of(value))
    return isnan(value) ? census->nan : value < 0 ? census->neg_inf : census->pos_inf;
  if (value == 0)
    return census->zero;
  return value < 0 && subject != SUBJECT_LARGEST ? census->negative : 0;
}

static void add_share(struct text *text, uint64_t count, const struct census *census) {
  text_add_count(text, count);
  text_add(text, " of ");
  text_add_counted(text, census->elements, "element");
}

/* "[17, 4] is 0, as are 31 of 1,280 elements" */
static void add_element(struct text *text, const struct operand_facts *facts,
                        enum subject subject) {
  if (facts->rank)
    text_add_list(text, facts->index, facts->rank);
  text_add(text, " is ");
  text_add_number(text, facts->value);
  uint64_t alike = facts->counted ? count_alike(&facts->census, facts->value, subject) : 0;
  if (alike < 2)
    return;
  bool only_in_sign = isfinite(facts->value) && facts->value != 0;
  text_add(text, only_in_sign ? ", and " : ", as are ");
  add_share(text, alike, &facts->census);
  text_add(text, only_in_sign ? " are negative" : "");
}

static void add_facts(struct text *text, const struct operand_facts *facts, enum subject subject) {
  const struct census *census = &facts->census;
  if (facts->has_element) {
    add_element(text, facts, subject);
  } else if (!facts->counted) {
    text_add(text,
             facts->keeping == KEPT_OVERWRITTEN ? " was overwritten in place" : " was not kept");
  } else if (subject == SUBJECT_INF) {
    text_add(text, census->neg_inf ? " is -Inf in " : " is Inf in ");
    add_share(text, census->neg_inf ? census->neg_inf : census->pos_inf, census);
  } else {
    text_add(text, " reaches ");
    text_add_number(text, census->finite_max);
  }
}

static void add_label(struct text *text, const struct fault *fault, const struct origin *origin) {
  if (fault->label || !origin->evidence) {
    text_add(text, fault->label ? fault->label : "overflow");
    return;
  }
  const struct dtype_info *type = dtype_info(origin->evidence->output.facts.dtype);
  text_addf(text, "%s overflows past ", type->name);
  text_add_number(text, type->largest);
}

uint32_t fault_explain(const struct fault *fault, const struct origin *origin, struct text *text) {
  const struct evidence *evidence = origin->evidence;
  add_label(text, fault, origin);
  if (evidence && fault->subject == SUBJECT_OUTPUT) {
    const char *name = agent_text_of(evidence->output.name);
    text_addf(text, ": %s", *name ? name : origin->type == ORIGIN_BIRTH ? "output" : "tensor");
    add_facts(text, &evidence->output.facts, fault->subject);
  }
  uint32_t operand = subject_operand(origin, fault->subject);
  if (!evidence || operand == NO_OPERAND)
    return FINDING_NO_CULPRIT;
  if (operand >= evidence->input_count) {
    text_add(text, ": a scalar argument is ");
    text_add_number(text, evidence->scalars[operand - evidence->input_count]);
    return FINDING_NO_CULPRIT;
  }
  const char *name = agent_text_of(evidence->inputs[operand].name);
  text_addf(text, ": %s", *name ? name : "input");
  if (!*name && evidence->input_count > 1)
    text_addf(text, "%" PRIu32, operand);
  add_facts(text, &evidence->inputs[operand].facts, fault->subject);
  return operand;
}
