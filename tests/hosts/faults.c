/* Trains for eight steps. From step 3 on, the loss has the term that the argument names. */
#include "common/base/kinds.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <tfc.h>

static tfc_tensor *row(float a, float b) {
  return tfc_import((float[]){a, b}, TFC_FLOAT32, TFC_SHAPE(2)); /* origin: bad-input */
}

static tfc_tensor *flags(int32_t a, int32_t b) {
  return tfc_import((int32_t[]){a, b}, TFC_INT32, TFC_SHAPE(2));
}

static tfc_tensor *hide(tfc_tensor *x, tfc_tensor *hidden) {
  return tfc_masked_fill(x, hidden, -INFINITY); /* origin: constant */
}

/* Each term gets the weights, which stay close to 1. */

__attribute__((noinline)) static tfc_tensor *log_zero(tfc_tensor *w) {
  tfc_tensor *x = tfc_named(tfc_mul(w, row(1, 0)), "x");
  return tfc_log(x); /* origin: log-zero */
}

static tfc_tensor *log_negative(tfc_tensor *w) {
  return tfc_log(tfc_neg(w)); /* origin: log-negative */
}

static tfc_tensor *sqrt_negative(tfc_tensor *w) {
  return tfc_sqrt(tfc_neg(w)); /* origin: sqrt-negative */
}

static tfc_tensor *zero_over_zero(tfc_tensor *w) {
  return tfc_div(tfc_mul(w, row(1, 0)), row(1, 0)); /* origin: zero-over-zero */
}

static tfc_tensor *divide_by_zero(tfc_tensor *w) {
  return tfc_div_scalar(w, 0); /* origin: divide-by-zero */
}

static tfc_tensor *exp_overflow(tfc_tensor *w) {
  tfc_tensor *grown = tfc_exp(tfc_mul(w, row(1, 200))); /* origin: exp-overflow */
  return tfc_where(flags(1, 0), grown, w);
}

static tfc_tensor *cast_overflow(tfc_tensor *w) {
  tfc_tensor *half = tfc_cast(tfc_mul(w, row(1, 1e5F)), TFC_FLOAT16); /* origin: cast-overflow */
  return tfc_cast(half, TFC_FLOAT32);
}

static tfc_tensor *eps_lost(tfc_tensor *w) {
  tfc_tensor *half = tfc_cast(tfc_add_scalar(row(1, 0), 1e-8), TFC_FLOAT16);
  return tfc_div(w, tfc_cast(half, TFC_FLOAT32)); /* origin: eps-lost */
}

static tfc_tensor *pow_negative(tfc_tensor *w) {
  return tfc_pow_scalar(tfc_neg(w), 0.3); /* origin: pow-negative */
}

static tfc_tensor *sqrt_gradient(tfc_tensor *w) {
  return tfc_sqrt(tfc_sub(w, tfc_detach(w))); /* origin: sqrt-gradient */
}

static tfc_tensor *masked_row(tfc_tensor *w) {
  return tfc_softmax(hide(w, flags(1, 1)), 0); /* origin: masked-row */
}

static tfc_tensor *zero_times_inf(tfc_tensor *w) {
  tfc_tensor *logp = tfc_log_softmax(hide(w, flags(0, 1)), 0);
  return tfc_mul(tfc_exp(logp), logp); /* origin: zero-times-inf */
}

static tfc_tensor *inf_minus_inf(tfc_tensor *w) {
  tfc_tensor *hidden = hide(w, flags(1, 1));
  return tfc_sub(hidden, tfc_max(hidden, 0)); /* origin: inf-minus-inf */
}

static tfc_tensor *overflow(tfc_tensor *w) {
  tfc_tensor *large = tfc_reshape(tfc_mul_scalar(w, 1e25), TFC_SHAPE(1, 2));
  return tfc_matmul(large, tfc_transpose(large, 0, 1)); /* origin: overflow */
}

static tfc_tensor *empty_reduction(tfc_tensor *w) {
  return tfc_mean(tfc_slice(w, 0, 1, 1, 1), 0); /* origin: empty-reduction */
}

static tfc_tensor *constant(tfc_tensor *w) {
  return hide(w, flags(0, 1));
}

static tfc_tensor *bad_input(tfc_tensor *w) {
  return tfc_mul(w, row(1, NAN));
}

static tfc_tensor *healthy_mask(tfc_tensor *w) {
  return tfc_softmax(hide(w, flags(0, 1)), 0);
}

static tfc_tensor *healthy_missing_label(tfc_tensor *w) {
  tfc_tensor *labels = row(1, NAN);
  return tfc_mul(w, tfc_where(tfc_equal(labels, labels), labels, row(0, 0)));
}

static tfc_tensor *healthy_discarded(tfc_tensor *w) {
  tfc_tensor *inverse = tfc_reciprocal(row(2, 0)); /* harmless */
  return tfc_mul(w, tfc_where(flags(1, 0), inverse, row(0, 0)));
}

static tfc_tensor *healthy_metric(tfc_tensor *w) {
  tfc_reciprocal(row(2, 0));
  printf("%g\n", tfc_item(tfc_sum(tfc_div(row(0, 0), row(0, 0)), 0))); /* escapes */
  return w;
}

/* clang-format off */
#define TERM(name) {#name, name}
/* clang-format on */
static const struct {
  const char *name;
  tfc_tensor *(*build)(tfc_tensor *w);
} terms[] = {TERM(log_zero),
             TERM(log_negative),
             TERM(sqrt_negative),
             TERM(zero_over_zero),
             TERM(divide_by_zero),
             TERM(exp_overflow),
             TERM(cast_overflow),
             TERM(eps_lost),
             TERM(pow_negative),
             TERM(sqrt_gradient),
             TERM(masked_row),
             TERM(zero_times_inf),
             TERM(inf_minus_inf),
             TERM(overflow),
             TERM(empty_reduction),
             TERM(constant),
             TERM(bad_input),
             TERM(healthy_mask),
             TERM(healthy_missing_label),
             TERM(healthy_discarded),
             TERM(healthy_metric)};

int main(int argc, char **argv) {
  size_t chosen = 0;
  while (chosen < ARRAY_LENGTH(terms) && (argc < 2 || strcmp(argv[1], terms[chosen].name) != 0))
    chosen++;
  if (chosen == ARRAY_LENGTH(terms))
    return 2;
  tfc_pool_begin();
  tfc_tensor *w = tfc_parameter("w", row(1, 1));
  tfc_pool_end();
  tfc_optimizer *sgd = tfc_sgd(&w, 1, 0.001, 0.9, 0);
  for (int step = 0; step < 8; step++) {
    tfc_pool_begin();
    tfc_scope_begin(argc > 2 ? argv[2] : "term");
    tfc_tensor *term = step >= 3 ? terms[chosen].build(w) : w; /* calls the term */
    tfc_scope_end();
    tfc_tensor *loss = tfc_sum(term, TFC_ALL_AXES);
    tfc_backward(loss);
    tfc_optimizer_step(sgd);
    printf("step %d loss %g\n", step, tfc_item(loss));
    tfc_pool_end();
    tfc_mark_step();
  }
  tfc_optimizer_free(sgd);
  tfc_release(w);
  fputs(tfc_error_message(), stderr);
  return tfc_error_status();
}
