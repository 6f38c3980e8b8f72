/* Every op against an independent definition. */
#include "runtime/core/op_table.h"
#include "tests/runtime/observer.h"
#include "tests/runtime/op_cases.h"
#include "tests/runtime/testing.h"

#include <stdlib.h>

enum { WEIGHTS = 37, UPDATES = 20, DRAWS = 100000 };

static void check_listed_case(void **state) {
  check_op_case(*state);
}

static void give_gradient(tfc_tensor *parameter, tfc_tensor *gradient) {
  tfc_backward(tfc_sum(tfc_mul(parameter, gradient), TFC_ALL_AXES));
}

/* One weight, and its optimizer state. */
typedef struct reference {
  double weight, first, second;
} reference;

typedef tfc_optimizer *optimizer_maker(tfc_tensor **parameter);
typedef void update_rule(reference *r, double rate, double gradient, int step);

static void check_optimizer(optimizer_maker *make, update_rule *update) {
  tfc_rng *rng = tfc_rng_new(1);
  tfc_tensor *weights = test_parameter("w", tfc_normal(rng, TFC_SHAPE(WEIGHTS), 0, 1));
  tfc_optimizer *optimizer = make(&weights);
  reference expected[WEIGHTS] = {{0}};
  float *values = values_of(weights);
  for (int i = 0; i < WEIGHTS; i++)
    expected[i].weight = values[i];
  free(values);

  for (int step = 1; step <= UPDATES; step++) {
    tfc_tensor *gradient = tfc_normal(rng, TFC_SHAPE(WEIGHTS), 0, 1);
    give_gradient(weights, gradient);
    tfc_optimizer_set_rate(optimizer, 0.1 / step);
    tfc_optimizer_step(optimizer);
    tfc_optimizer_step(optimizer); /* has no gradient, so must change nothing */
    values = values_of(gradient);
    for (int i = 0; i < WEIGHTS; i++)
      update(&expected[i], 0.1 / step, values[i], step);
    free(values);
  }
  values = values_of(weights);
  for (int i = 0; i < WEIGHTS; i++)
    assert_true(is_close(values[i], expected[i].weight, 1e-5));
  free(values);
  tfc_optimizer_free(optimizer);
  tfc_rng_free(rng);
}

static tfc_optimizer *make_plain_sgd(tfc_tensor **parameter) {
  return tfc_sgd(parameter, 1, 1, 0, 0);
}

static void plain_sgd(reference *r, double rate, double gradient, int step) {
  (void)step;
  r->weight -= rate * gradient;
}

static tfc_optimizer *make_momentum_sgd(tfc_tensor **parameter) {
  return tfc_sgd(parameter, 1, 1, 0.9, 0.1);
}

static void momentum_sgd(reference *r, double rate, double gradient, int step) {
  r->first = 0.9 * r->first + gradient + 0.1 * r->weight;
  plain_sgd(r, rate, r->first, step);
}

static tfc_optimizer *make_adamw(tfc_tensor **parameter) {
  return tfc_adamw(parameter, 1, 1, 0.8, 0.95, 0.01, 0.2);
}

static void adamw(reference *r, double rate, double gradient, int step) {
  r->first = 0.8 * r->first + 0.2 * gradient;
  r->second = 0.95 * r->second + 0.05 * gradient * gradient;
  double mean = r->first / (1 - pow(0.8, step)), square = r->second / (1 - pow(0.95, step));
  r->weight -= rate * (0.2 * r->weight + mean / (sqrt(square) + 0.01));
}

TEST(optimizers_follow_their_formulas) {
  check_optimizer(make_plain_sgd, plain_sgd);
  check_optimizer(make_momentum_sgd, momentum_sgd);
  check_optimizer(make_adamw, adamw);
}

TEST(clipping_scales_and_clamps) {
  tfc_tensor *p[] = {test_parameter("a", FLOATS(0, 0)), test_parameter("b", FLOATS(0)),
                     test_parameter("unused", FLOATS(0))};
  give_gradient(p[0], FLOATS(3, -4));
  give_gradient(p[1], FLOATS(12));
  ASSERT_VALUES(tfc_clip_grad_norm(p, 3, 100), 13);
  ASSERT_VALUES(tfc_grad(p[0]), 3, -4);
  ASSERT_VALUES(tfc_clip_grad_norm(p, 3, 6.5), 13);
  ASSERT_VALUES(tfc_grad(p[0]), 1.5, -2);
  tfc_clip_grad_value(p, 3, 1.75);
  ASSERT_VALUES(tfc_grad(p[0]), 1.5, -1.75);
  ASSERT_VALUES(tfc_grad(p[1]), 1.75);
  ASSERT_VALUES(tfc_grad(p[2]), 0);
}

TEST(clipping_scales_a_shared_gradient_once) {
  tfc_tensor *p[] = {test_parameter("a", FLOATS(0, 0)), test_parameter("b", FLOATS(0, 0))};
  give_gradient(tfc_add(p[0], p[1]), FLOATS(1, 1));
  tfc_clip_grad_norm(p, 2, 1);
  ASSERT_VALUES(tfc_concat(tfc_grad(p[0]), tfc_grad(p[1]), 0), 0.5, 0.5, 0.5, 0.5);
}

TEST(assign_broadcasts_and_may_overlap) {
  tfc_tensor *w = test_parameter("w", tfc_empty(TFC_FLOAT32, TFC_SHAPE(2, 2)));
  tfc_tensor *view = tfc_transpose(w, 0, 1);
  tfc_assign(w, FLOATS(1, 2));
  ASSERT_VALUES(view, 1, 1, 2, 2);
  tfc_assign(w, view);
  ASSERT_VALUES(w, 1, 1, 2, 2);
}

static void assert_moments(tfc_tensor *x, double mean, double variance) {
  tfc_tensor *centred = tfc_sub_scalar(x, mean);
  tfc_tensor *lagged = tfc_mul(tfc_slice(centred, 0, 1, DRAWS, 1), tfc_slice(centred, 0, 0, -1, 1));
  assert_true(is_close(tfc_item(tfc_mean(x, 0)), mean, 0.02));
  assert_true(is_close(tfc_item(tfc_mean(tfc_mul(centred, centred), 0)), variance, 0.02));
  assert_true(is_close(tfc_item(tfc_mean(lagged, 0)) / variance, 0, 0.02));
}

TEST(random_ops_have_their_distributions) {
  tfc_rng *rng = tfc_rng_new(0);
  assert_moments(tfc_uniform(rng, TFC_SHAPE(DRAWS), -1, 5), 2, 3);
  assert_moments(tfc_normal(rng, TFC_SHAPE(DRAWS), 1, 2), 1, 4);
  assert_moments(tfc_dropout(rng, tfc_full(TFC_SHAPE(DRAWS), 1), 0.2), 1, 0.25);
  ASSERT_VALUES(tfc_dropout(rng, FLOATS(1, 2), 0), 1, 2);
  ASSERT_VALUES(tfc_dropout(rng, FLOATS(1, 2), 1), 0, 0);
  tfc_rng_free(rng);
}

TEST(a_generator_resumes_from_its_state) {
  tfc_rng *rng = tfc_rng_new(3);
  double first = tfc_item(tfc_normal(rng, TFC_SCALAR, 0, 1));
  tfc_rng *resumed = tfc_rng_new(tfc_rng_state(rng));
  double second = tfc_item(tfc_normal(rng, TFC_SCALAR, 0, 1));
  assert_true(fabs(first - second) > 0);
  assert_true(tfc_item(tfc_normal(resumed, TFC_SCALAR, 0, 1)) == second);
  tfc_rng_free(rng);
  tfc_rng_free(resumed);
}

TEST(every_row_of_the_op_table_has_run) {
#define OP_NAME(name, traits) #name,
  const char *const names[] = {ALL_OPS(OP_NAME)};
  for (uint32_t op = 0; op < OP_COUNT; op++)
    if (!op_has_run(op))
      fail_msg("no test runs %s; add a case to op_cases.c", names[op]);
}

int main(void) {
  struct CMUnitTest listed[op_case_count];
  for (size_t i = 0; i < op_case_count; i++)
    listed[i] = (struct CMUnitTest){op_cases[i].name, check_listed_case, begin_checked, end_checked,
                                    (void *)&op_cases[i]};
  const struct CMUnitTest others[] = {
      CHECKED(optimizers_follow_their_formulas),       CHECKED(clipping_scales_and_clamps),
      CHECKED(clipping_scales_a_shared_gradient_once), CHECKED(assign_broadcasts_and_may_overlap),
      CHECKED(random_ops_have_their_distributions),    CHECKED(a_generator_resumes_from_its_state),
      CHECKED(every_row_of_the_op_table_has_run),
  };
  int failures = cmocka_run_group_tests(listed, NULL, NULL);
  return failures + cmocka_run_group_tests(others, NULL, NULL) > 0;
}
