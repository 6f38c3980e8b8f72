/* A bound that is too low could let an overflow pass unscanned. */
#include "agent/tensor/bounds.h"
#include "tests/support/cmocka.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const int64_t large[] = {1 << 20};

static struct agent_view clean(float absmax) {
  struct agent_view view = {.shape = large, .rank = 1, .dtype = DTYPE_F32};
  view.notes.knowledge = KNOWN_MEASURED;
  memcpy(&view.notes.absmax, &absmax, sizeof absmax);
  return view;
}

/* NaN if the output would be scanned. */
static float bound_of(struct agent_op op, enum agent_role role) {
  struct agent_view output = {.shape = large, .rank = 1, .dtype = DTYPE_F32, .notes.role = role};
  float bound = NAN;
  op.type.traits |= AGENT_OP_ELEMENTWISE;
  if (bound_without_scan(&op, &output, false))
    memcpy(&bound, &output.notes.absmax, sizeof bound);
  return bound;
}

/* Often exactly a power of two, where rounding up has no slack. */
static float any_number(void) {
  static const float specials[] = {0, 1e-45F, 1e-39F, 3e38F};
  if (lrand48() % 16 == 0)
    return specials[lrand48() % 4];
  float fraction = lrand48() % 3 ? 1 + (float)drand48() : 1;
  return ldexpf(lrand48() % 2 ? fraction : -fraction, (int)(lrand48() % 30) - 20);
}

TEST(a_bound_holds_for_every_formula) {
  size_t bounded[6] = {0};
  srand48(7);
  for (int trial = 0; trial < 50000; trial++) {
    float a = any_number(), b = any_number(), c = any_number(), d = any_number();
    const struct {
      uint32_t trait, inputs;
      float scalar, result;
    } cases[] = {{AGENT_OP_MULTIPLIES, 1, b, a * b},       {AGENT_OP_ADDS, 1, b, a - b},
                 {AGENT_OP_ADDS, 2, c, a + b * c},         {AGENT_OP_ADDS, 3, d, a + d * b * c},
                 {AGENT_OP_BLENDS, 2, c, a + (b - a) * c}, {AGENT_OP_DIVIDES, 1, b, floorf(a / b)}};
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
      struct agent_view inputs[] = {clean(fabsf(a)), clean(fabsf(b)), clean(fabsf(c))};
      float bound = bound_of((struct agent_op){.type.traits = cases[i].trait,
                                               .phase = PHASE_OPTIMIZER,
                                               .inputs = inputs,
                                               .input_count = cases[i].inputs,
                                               .scalars = &(double){cases[i].scalar},
                                               .scalar_count = 1},
                             0);
      bounded[i] += !isnan(bound);
      if (!isnan(bound) && !(fabsf(cases[i].result) <= bound && bound <= 64))
        fail_msg("formula %zu of %a %a %a %a is above %a", i, a, b, c, d, bound);
    }
  }
  for (size_t i = 0; i < ARRAY_LENGTH(bounded); i++)
    assert_true(bounded[i] > 5000);
}

TEST(weights_and_whatever_is_in_doubt_are_scanned) {
  struct agent_view inputs[] = {clean(1), clean(0.5F)};
  struct agent_op sum = {
      .type.traits = AGENT_OP_ADDS, .phase = PHASE_OPTIMIZER, .inputs = inputs, .input_count = 2};
  assert_true(bound_of(sum, 0) == 2);
  assert_true(bound_of(sum, AGENT_ROLE_OPTIMIZER_STATE) == 2);
  assert_true(isnan(bound_of(sum, AGENT_ROLE_WEIGHT)));
  struct agent_op quotient = sum, forward = sum;
  quotient.type.traits = AGENT_OP_DIVIDES;
  forward.phase = PHASE_FORWARD;
  assert_true(isnan(bound_of(quotient, 0)));
  assert_true(isnan(bound_of(forward, 0)));
  inputs[1].notes.knowledge = KNOWN_FINITE;
  assert_true(isnan(bound_of(sum, 0)));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_bound_holds_for_every_formula),
      cmocka_unit_test(weights_and_whatever_is_in_doubt_are_scanned),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
