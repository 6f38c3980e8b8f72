/* All on the bits of numbers, since arithmetic on them could raise the host's flags or traps. */
#include "agent/tensor/bounds.h"

#include "agent/tensor/storages.h"
#include "agent/tensor/view.h"

#include <limits.h>
#include <string.h>

/* A smaller tensor is scanned about as fast, which gives its true maximum. */
#define LEAST_BYTES (16 << 10)
/* An output that may exceed 2^6 is scanned, since the warnings of growth need true figures, and a
 * product of two smaller operands cannot overflow float16. A bound on optimizer state rises at each
 * step, so it reaches this limit now and then, and the scan resets it. */
#define MOST_EXPONENT 6
#define MAX_OPERANDS 4

enum { FRACTION_BITS = 23, BIAS = 127, LEAST_EXPONENT = -14 /* float16 rounds coarsely below */ };

static uint32_t magnitude_bits(const double *number) {
  uint64_t bits;
  memcpy(&bits, number, sizeof bits);
  return dtype_float32_bits(DTYPE_F64, bits & INT64_MAX);
}

static bool is_real(const struct agent_view *view) {
  return view->dtype >= DTYPE_F16 && view->dtype <= DTYPE_F64;
}

/* Whether the output's type holds each of the input's numbers exactly. */
static bool fits_in(const struct agent_view *input, const struct agent_view *output) {
  return input->dtype == output->dtype ||
         (is_real(input) && is_real(output) &&
          dtype_info(input->dtype)->size < dtype_info(output->dtype)->size);
}

static bool bound_scalars(const struct agent_op *op, const struct agent_view *output,
                          uint32_t *bound) {
  for (uint32_t i = 0; i < op->scalar_count; i++) {
    uint32_t scalar = magnitude_bits(&op->scalars[i]);
    if (scalar >= magnitude_bits(&dtype_info(output->dtype)->largest))
      return false;
    *bound = scalar > *bound ? scalar : *bound;
  }
  return true;
}

/* The output of an op that only selects is as clean as its inputs, and no larger. Where their scans
 * have yet to answer, that is left to lineage. */
bool bound_selection(const struct agent_op *op, struct agent_view *output, bool may_derive) {
  enum knowledge knowledge = KNOWN_BOUND;
  uint32_t bound = 0;
  for (const struct agent_view *input = op->inputs; input < op->inputs + op->input_count; input++) {
    if (input->dtype == DTYPE_CONTAINER)
      return false;
    if (!view_is_float(input) || !may_explain(op, input, output))
      continue;
    bool will_be_known = may_derive && input->notes.flags & (STORAGE_PENDING | STORAGE_DERIVED);
    if (!fits_in(input, output) || (!input->notes.knowledge && !will_be_known) ||
        input->notes.classes)
      return false;
    knowledge = input->notes.knowledge < knowledge ? input->notes.knowledge : knowledge;
    bound = input->notes.absmax > bound ? input->notes.absmax : bound;
  }
  if (!bound_scalars(op, output, &bound))
    return false;
  output->notes.knowledge = knowledge;
  output->notes.absmax = bound;
  output->notes.flags |= knowledge ? 0 : VIEW_DERIVED;
  return true;
}

/* The least e for which the magnitude is at most 2^e. */
static int exponent_above(uint32_t magnitude) {
  return magnitude ? (int)((magnitude - 1) >> FRACTION_BITS) + 1 - BIAS : 1 - BIAS;
}

struct exponents {
  uint32_t count;
  int of[MAX_OPERANDS];
};

static bool add_exponent(struct exponents *operands, uint32_t magnitude) {
  operands->of[operands->count++] = exponent_above(magnitude);
  return exponent_above(magnitude) <= MOST_EXPONENT;
}

static bool read_exponents(const struct agent_op *op, struct exponents *operands) {
  if (!op->input_count || op->input_count + op->scalar_count > MAX_OPERANDS)
    return false;
  for (const struct agent_view *input = op->inputs; input < op->inputs + op->input_count; input++)
    if (!is_real(input) || input->notes.knowledge < KNOWN_BOUND || input->notes.classes ||
        !add_exponent(operands, input->notes.absmax))
      return false;
  for (uint32_t i = 0; i < op->scalar_count; i++)
    if (!add_exponent(operands, magnitude_bits(&op->scalars[i])))
      return false;
  return true;
}

static int larger(int a, int b) {
  return a > b ? a : b;
}

/* A step on the way may underflow, and be rounded up. */
static int product_from(const struct exponents *operands, uint32_t first) {
  int sum = 0;
  for (uint32_t i = first; i < operands->count; i++)
    sum = larger(sum + larger(operands->of[i], LEAST_EXPONENT), LEAST_EXPONENT);
  return sum;
}

static int exponent_of_result(const struct agent_op *op, const struct exponents *operands) {
  const int *of = operands->of;
  uint32_t traits = op->type.traits, count = operands->count;
  if (traits & AGENT_OP_MULTIPLIES && (count == 2 || op->type.family == AGENT_FAMILY_SQUARE))
    return count == 1 ? 2 * of[0] : product_from(operands, 0);
  if (traits & AGENT_OP_ADDS && count >= 2)
    return larger(of[0], product_from(operands, 1)) + 1;
  if (traits & AGENT_OP_BLENDS && count == 3)
    return larger(of[0], larger(of[0], of[1]) + 1 + of[2]) + 1;
  /* Only a scalar has a known least magnitude. */
  if (traits & AGENT_OP_DIVIDES && count == 2 && op->scalar_count == 1 && of[1] > -MOST_EXPONENT)
    return larger(of[0] - of[1] + 1, 0);
  return INT_MAX;
}

bool bound_arithmetic(const struct agent_op *op, struct agent_view *output) {
  struct exponents operands = {0};
  if (!is_real(output) || view_bytes(output) < LEAST_BYTES || !read_exponents(op, &operands))
    return false;
  int exponent = exponent_of_result(op, &operands);
  if (exponent > MOST_EXPONENT)
    return false;
  output->notes.knowledge = KNOWN_BOUND;
  output->notes.absmax = (uint32_t)(larger(exponent, LEAST_EXPONENT) + BIAS) << FRACTION_BITS;
  return true;
}

/* Adding less than half the last place of the largest number cannot overflow, whatever is there. */
static int harmless_exponent(enum dtype dtype) {
  return dtype == DTYPE_F16 ? 3 : 100;
}

bool bound_scatter_is_safe(const struct agent_op *op) {
  const struct agent_view *table = op->inputs;
  uint32_t largest = 0, scalar = 0;
  uint64_t count = 1;
  for (const struct agent_view *input = table + 1; input < op->inputs + op->input_count; input++) {
    count = view_elements(input) > count ? view_elements(input) : count;
    if (!view_is_float(input))
      continue;
    if (!fits_in(input, table) || input->notes.knowledge < KNOWN_BOUND || input->notes.classes)
      return false;
    largest = input->notes.absmax > largest ? input->notes.absmax : largest;
  }
  if (!is_real(table) || !bound_scalars(op, table, &scalar))
    return false;
  int exponent = exponent_above(largest > scalar ? largest : scalar) +
                 larger(exponent_above(scalar), 0) + 64 - __builtin_clzll(count);
  return op->type.traits & AGENT_OP_SELECTS || exponent <= harmless_exponent(table->dtype);
}

bool bound_scatter(const struct agent_op *op, struct agent_view *output) {
  const struct agent_view *table = op->inputs;
  if (!is_old_value(table, output))
    return false;
  if (op->type.traits & AGENT_OP_SELECTS && bound_selection(op, output, false))
    return true;
  output->notes.knowledge = table->notes.knowledge ? KNOWN_FINITE : KNOWN_NOTHING;
  output->notes.flags |= VIEW_PATCHED;
  return true;
}
