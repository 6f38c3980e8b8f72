#include "agent/explain/faults.h"

#include <string.h>

static enum dtype output_dtype(const struct origin *origin) {
  return origin->evidence ? origin->evidence->output.facts.dtype : DTYPE_OTHER;
}

static bool is_fused(const struct origin *origin) {
  return origin->op.traits & AGENT_OP_REGION;
}

static bool is_guarded(const struct origin *origin) {
  return origin->op.traits & AGENT_OP_REPLAYS_HERE;
}

static bool is_kernel(const struct origin *origin) {
  return origin->op.traits & AGENT_OP_IS_KERNEL;
}

static bool raised_in_replay(const struct origin *origin) {
  return origin->op.traits & AGENT_OP_RAISED;
}

/* A note says why the replay was not exact. */
static bool stayed_finite_in_replay(const struct origin *origin) {
  return origin->region == REGION_REPLAYED && !origin->details.note;
}

static bool from_mask(const struct origin *origin) {
  return origin->from_mask;
}

static bool in_f16(const struct origin *origin) {
  return output_dtype(origin) == DTYPE_F16;
}

static bool scales_loss(const struct origin *origin) {
  return origin->op.traits & AGENT_OP_SCALES_LOSS;
}

/* Large enough that a product or a long sum may leave the output's range. */
static bool has_large_operand(const struct origin *origin) {
  double magnitude = operand_magnitude(origin, subject_operand(origin, SUBJECT_LARGEST));
  return magnitude * magnitude * 1e3 > dtype_info(output_dtype(origin))->largest;
}

static bool has_modest_operands(const struct origin *origin) {
  return !has_large_operand(origin);
}

static bool overflowed(const struct origin *origin) {
  return origin->kind != VALUE_NAN || has_large_operand(origin);
}

static bool overflowed_f16(const struct origin *origin) {
  return in_f16(origin) && overflowed(origin);
}

/* Or may be: an operand that was overwritten cannot be read. */
static bool is_zero(const struct origin *origin, uint32_t operand) {
  double value;
  return !operand_value(origin, operand, &value) || value == 0;
}

static bool first_is_zero(const struct origin *origin) {
  return is_zero(origin, 0);
}

static bool second_is_zero(const struct origin *origin) {
  return is_zero(origin, 1);
}

static bool has_zero(const struct origin *origin) {
  return subject_operand(origin, SUBJECT_ZERO) != NO_OPERAND ||
         (!(origin->op.traits & AGENT_OP_ELEMENTWISE) && has_modest_operands(origin));
}

static bool is_zero_from_f16(const struct origin *origin, uint32_t operand) {
  const struct evidence *evidence = origin->evidence;
  return evidence && operand < evidence->input_count && evidence->inputs[operand].was_f16 &&
         is_zero(origin, operand);
}

static bool first_lost_in_f16(const struct origin *origin) {
  return is_zero_from_f16(origin, 0);
}

static bool second_lost_in_f16(const struct origin *origin) {
  return is_zero_from_f16(origin, 1);
}

static bool update_lost_eps(const struct origin *origin) {
  return in_f16(origin) && (origin->kind == VALUE_NAN || has_zero(origin));
}

static uint64_t first_input_elements(const struct origin *origin) {
  if (!origin->evidence || !origin->evidence->input_count)
    return UINT64_MAX;
  const struct operand_facts *facts = &origin->evidence->inputs[0].facts;
  uint64_t elements = 1;
  for (uint32_t axis = 0; axis < facts->rank; axis++)
    elements *= facts->shape[axis];
  return elements;
}

static bool input_is_empty(const struct origin *origin) {
  return first_input_elements(origin) == 0;
}

/* As in sum / count. */
static bool divides_by_count(const struct origin *origin) {
  const struct evidence *evidence = origin->evidence;
  if (!evidence || evidence->output.facts.rank || !evidence->input_count)
    return false;
  if (evidence->input_count == 1)
    return evidence->scalar_count && evidence->scalars[0] == 0 &&
           strcasestr(agent_text_of(evidence->inputs[0].producer), "loss");
  const struct operand_evidence *divisor = &evidence->inputs[1];
  return !dtype_info(divisor->facts.dtype)->parts ||
         strcasestr(agent_text_of(divisor->producer), "sum");
}

static bool averages_a_loss(const struct origin *origin) {
  return divides_by_count(origin) &&
         strcasestr(agent_text_of(origin->evidence->inputs[0].producer), "loss");
}

#define FAMILY(name) .family = AGENT_FAMILY_##name
#define GRADIENT_OF(name) .forward = AGENT_FAMILY_##name
#define EPS_HINT "float16 rounds anything below 3e-8 to 0: use an eps of 1e-4 or more, or float32"
#define MASKED_ROW_HINT                                                                            \
  "leave each row one unmasked entry, or mask with a large finite number such as -1e9"
#define DIVISOR_HINT "add a small eps to the divisor, or skip the case in which it is 0"
#define GROWTH_HINT "lower the learning rate, clip the gradients, or scale the inputs down"

/* The first row that matches is the explanation. The last matches everything. */
static const struct fault births[] = {
    {"raises-uncompiled",
     "run alone, this op refuses its input, which compiled code does not check", SUBJECT_NONE,
     "fix the input that the message names, such as a label that is out of range",
     .test = raised_in_replay},
    {"guarded", "born inside this call, which TFC_SCAN=guard did not watch op by op", SUBJECT_NONE,
     "run again without TFC_SCAN=guard, or with TFC_STEPS set to this step, to get the op and line",
     .test = is_guarded},
    {"kernel", "born in this kernel, or left unwritten by it", SUBJECT_NONE,
     "check the kernel's divisions, logarithms and exponentials, and its masks at the edges",
     .test = is_kernel},
    {"compiled-only", "born only in compiled code: run op by op, this region stays finite",
     SUBJECT_NONE,
     "fused code rounds differently, so try more precision here; else suspect the compiler, a race "
     "or the hardware, and try TFC_UNFUSE=1 and another device",
     .test = stayed_finite_in_replay},
    {"fused", "born inside this compiled region, whose ops cannot be seen", SUBJECT_NONE,
     "run again with TFC_UNFUSE=1 to get the exact op and line", .test = is_fused},
    {"loss-scale", "the scaled loss overflows", SUBJECT_LARGEST, "start with a lower loss scale",
     .test = scales_loss},

    {"masked-row", "a fully masked row, where softmax divides 0 by 0", SUBJECT_INF, MASKED_ROW_HINT,
     FAMILY(SOFTMAX), .test = from_mask},
    {"masked-row", "a fully masked row, or a masked class with a weight of 0", SUBJECT_INF,
     MASKED_ROW_HINT, FAMILY(CROSS_ENTROPY), .test = from_mask},
    {"zero-times-inf", "0 * Inf", SUBJECT_INF,
     "select with where before multiplying, or mask with a large finite number", FAMILY(MUL),
     .test = from_mask},
    {"inf-minus-inf", "Inf - Inf", SUBJECT_INF, MASKED_ROW_HINT, FAMILY(SUB), .test = from_mask},
    {"inf-minus-inf", "Inf - Inf", SUBJECT_INF, "use one sign for every mask, or a finite one",
     FAMILY(ADD), .test = from_mask},
    {"mask-arithmetic", "arithmetic on an Inf that was put there on purpose", SUBJECT_INF,
     "keep the mask out of this op, or mask with a large finite number", .test = from_mask},

    {"sqrt-gradient", "sqrt'(0) is infinite", SUBJECT_ZERO,
     "add a small eps inside the root: sqrt(x + 1e-12)", GRADIENT_OF(SQRT), .test = has_zero},
    {"norm-gradient", "a length of 0 has no gradient", SUBJECT_ZERO,
     "add a small eps to the sum of squares, or use the squared length", GRADIENT_OF(NORM),
     .test = has_zero},
    {"pow-gradient", "x**p has an infinite slope at 0 when p < 1", SUBJECT_ZERO,
     "keep the base away from 0 with a clamp or a small eps", GRADIENT_OF(POW), .test = has_zero},
    {"log-gradient", "log'(0) is infinite", SUBJECT_ZERO,
     "clamp the input of log, even where its result is masked afterwards", GRADIENT_OF(LOG),
     .test = has_zero},
    {"trig-gradient", "the slope is infinite at -1 and 1", SUBJECT_NONE,
     "clamp the input to [-1 + eps, 1 - eps]", GRADIENT_OF(INVERSE_TRIG),
     .test = has_modest_operands},

    {"log-zero", "log(0)", SUBJECT_FIRST,
     "use log_softmax, or a fused cross entropy; else log(x + eps)", FAMILY(LOG),
     .kinds = VALUE_NEG_INF},
    {"log-negative", "log of a negative number", SUBJECT_FIRST,
     "keep the input positive with softplus, exp or a clamp", FAMILY(LOG), .kinds = VALUE_NAN},
    {"log1p-domain", "log1p of -1 or less", SUBJECT_FIRST, "clamp the input to above -1",
     FAMILY(LOG1P)},
    {"sqrt-negative", "sqrt of a negative number", SUBJECT_FIRST,
     "clamp the input at 0: rounding can make a variance or a distance negative", FAMILY(SQRT)},
    {"sqrt-negative", "rsqrt of a negative number", SUBJECT_FIRST, "clamp the input at a small eps",
     FAMILY(RSQRT), .kinds = VALUE_NAN},
    {"eps-lost", "eps lost in float16", SUBJECT_FIRST, EPS_HINT, FAMILY(RSQRT),
     .test = first_lost_in_f16},
    {"divide-by-zero", "rsqrt(0)", SUBJECT_FIRST, DIVISOR_HINT, FAMILY(RSQRT)},
    {"divide-by-zero", "1/0", SUBJECT_FIRST, DIVISOR_HINT, FAMILY(RECIPROCAL),
     .test = first_is_zero},
    {"eps-lost", "the divisor, with any eps in it, was lost in float16", SUBJECT_SECOND, EPS_HINT,
     FAMILY(DIV), .test = second_lost_in_f16},
    {"no-labels", "no label was counted, so the mean of the loss is 0/0", SUBJECT_SECOND,
     "see why every label is ignored, as when a prompt fills the whole length; skip such batches, "
     "or "
     "divide by max(count, 1)",
     FAMILY(DIV), .kinds = VALUE_NAN, .test = averages_a_loss},
    {"zero-over-zero", "0/0, as the sum that it divides by is 0", SUBJECT_SECOND,
     "if that is a count or a mask, skip the case in which it is empty, or divide by max(count, 1)",
     FAMILY(DIV), .kinds = VALUE_NAN, .test = divides_by_count},
    {"zero-over-zero", "0/0", SUBJECT_SECOND, DIVISOR_HINT, FAMILY(DIV), .kinds = VALUE_NAN},
    {"divide-by-zero", "division by 0", SUBJECT_SECOND, DIVISOR_HINT, FAMILY(DIV),
     .test = second_is_zero},
    {"pow-negative", "a negative number to a fractional power", SUBJECT_FIRST,
     "clamp the base at 0, or use sign(x) * abs(x)**p", FAMILY(POW), .kinds = VALUE_NAN},
    {"divide-by-zero", "0 to a negative power", SUBJECT_FIRST, "add a small eps to the base",
     FAMILY(POW), .test = first_is_zero},
    {"exp-overflow", "exp overflows", SUBJECT_FIRST,
     "subtract the maximum first, clamp the input, or use softplus or logsumexp", FAMILY(EXP),
     .is_overflow = true},
    {"trig-domain", "atanh is infinite at -1 and 1", SUBJECT_FIRST,
     "clamp the input to [-1 + eps, 1 - eps]: a saturated tanh or a clipped action is exactly 1",
     FAMILY(INVERSE_TRIG), .kinds = VALUE_INF},
    {"trig-domain", "an input outside [-1, 1]", SUBJECT_FIRST,
     "clamp the input: rounding can push a cosine or a correlation past 1", FAMILY(INVERSE_TRIG)},
    {"cast-overflow", NULL, SUBJECT_FIRST,
     "keep this tensor in float32 or bfloat16, or scale it down before the cast", FAMILY(CAST),
     .is_overflow = true},

    {"index-out-of-range", "an index is out of range, for which this lookup gives NaN",
     SUBJECT_OUTPUT, "check the ids or labels against the size of the table", FAMILY(LOOKUP)},
    {"empty-reduction", "a reduction over no elements", SUBJECT_NONE,
     "skip the case in which the selection is empty", .test = input_is_empty},
    {"too-few-elements", "a deviation of fewer than two elements", SUBJECT_NONE,
     "skip batches of one, or use the biased estimate", FAMILY(NORM), .kinds = VALUE_NAN,
     .test = has_modest_operands},
    {"zero-variance", "normalising by a variance of 0", SUBJECT_NONE, "use an eps above 0",
     FAMILY(NORMALIZE), .test = has_modest_operands},
    {"no-labels", "0/0 in the mean: every label is ignored or has a weight of 0", SUBJECT_NONE,
     "skip such batches, or sum the losses and divide by max(count, 1)", FAMILY(CROSS_ENTROPY),
     .kinds = VALUE_NAN, .test = has_modest_operands},
    {"eps-lost", "eps lost in float16, so the update divides by 0", SUBJECT_ZERO,
     "keep the weights and optimizer state in float32, or use an eps of 1e-4 or more",
     FAMILY(ADAPTIVE_UPDATE), .test = update_lost_eps},
    {"zero-over-zero", "0/0 in the update", SUBJECT_ZERO, "give the optimizer an eps above 0",
     FAMILY(ADAPTIVE_UPDATE), .kinds = VALUE_NAN, .test = has_modest_operands},

    {"float16-overflow", NULL, SUBJECT_LARGEST,
     "run this op in float32 or bfloat16, or scale its inputs down", .test = overflowed_f16,
     .is_overflow = true},
    {"overflow", NULL, SUBJECT_LARGEST, GROWTH_HINT, .test = has_large_operand,
     .is_overflow = true},
    {"overflow", NULL, SUBJECT_LARGEST, GROWTH_HINT, FAMILY(UPDATE), .is_overflow = true},
    {"overflow", NULL, SUBJECT_LARGEST, GROWTH_HINT, FAMILY(ADAPTIVE_UPDATE), .is_overflow = true},
    {"unknown", "every input was finite", SUBJECT_OUTPUT,
     "look for a division by 0, or an input outside the op's domain, in the saved tensors",
     .test = NULL},
};

static const struct fault other_origins[] = {
    [ORIGIN_ENTERED] = {"bad-input", "no op made this value, it came in with the data",
                        SUBJECT_OUTPUT,
                        .hint = "clean the data, or mask the value with where "
                                "before any arithmetic"},
    [ORIGIN_CONSTANT] = {"constant", "a constant that is not finite was never masked out",
                         SUBJECT_OUTPUT,
                         .hint = "check that no label points at a masked entry, "
                                 "or use a large finite number"},
    [ORIGIN_UNWRITTEN] = {"unwritten",
                          "the memory was allocated here and read before it was written",
                          SUBJECT_NONE, .hint = "allocate it with zeros, or fill it before use"},
    [ORIGIN_RECEIVED] = {"received", "another process sent this value", SUBJECT_NONE,
                         .hint = "`tfc report` names the rank that made it; if none did, the sum "
                                 "over the ranks overflowed"},
    [ORIGIN_UNKNOWN] = {"not-scanned", "the origin is unknown, as TFC_SCAN=sinks scans only sinks",
                        SUBJECT_OUTPUT,
                        .hint = "run again with TFC_SCAN=all to get the op and line"},
    [ORIGIN_FILTER] = {"filter", "no input passes the filter", SUBJECT_OUTPUT,
                       .hint = "later tensors that pass because of this one are not listed"},
};

static const struct fault nan_argument = {
    "nan-argument", "the op was given a number that is NaN", SUBJECT_OUTPUT,
    .hint = "see where that number was computed; if it marks missing data, select with where "
            "before any arithmetic"};

static bool matches(const struct fault *fault, const struct origin *origin) {
  return (!fault->family || fault->family == origin->op.family) &&
         (!fault->forward || fault->forward == origin->forward.family) &&
         (!fault->kinds || fault->kinds & origin->kind) && (!fault->test || fault->test(origin));
}

const struct fault *fault_of(const struct origin *origin) {
  if (origin->type == ORIGIN_CONSTANT && origin->kind == VALUE_NAN)
    return &nan_argument;
  if (origin->type != ORIGIN_BIRTH)
    return &other_origins[origin->type];
  const struct fault *fault = births;
  while (!matches(fault, origin))
    fault++;
  return fault;
}

/* The learning rate is not to blame before the first update, or for a size that came as data. */
const char *fault_hint(const struct fault *fault, const struct origin *origin) {
  const struct surge_start *start = &origin->surge;
  if (!start->op_id || strcmp(fault->hint, GROWTH_HINT) != 0)
    return fault->hint;
  if (start->phase == PHASE_INPUT)
    return "scale the data down, or look for an outlier in it";
  return origin->step == 0 && start->phase != PHASE_OPTIMIZER
             ? "no update has run yet: look at the initial weights and the inputs where the size "
               "came from, or normalise there"
             : fault->hint;
}
