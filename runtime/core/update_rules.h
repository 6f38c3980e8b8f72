/* How the optimizers change one weight, on every backend. */
#ifndef RUNTIME_CORE_UPDATE_RULES_H
#define RUNTIME_CORE_UPDATE_RULES_H

#include "runtime/core/inlined.h"
#include "runtime/core/op_table.h"

#include <math.h>

typedef struct sgd_rule {
  float rate, decay, momentum;
} sgd_rule;

typedef struct adamw_rule {
  float shrink, epsilon, beta1, share1, beta2, share2, rate, unbias;
} adamw_rule;

/* `velocity` is NULL if there is no momentum. */
INLINED void apply_sgd(sgd_rule rule, float grad, float *weight, float *velocity) {
  /* Without this test, 0 * Inf would turn an infinite weight into NaN. */
  float step = rule.decay == 0 ? grad : grad + rule.decay * *weight;
  if (velocity)
    step = *velocity = rule.momentum * *velocity + step;
  *weight -= rule.rate * step;
}

INLINED void apply_adamw(adamw_rule rule, float grad, float *weight, float *first, float *second) {
  float mean = *first = rule.beta1 * *first + rule.share1 * grad;
  float square = *second = rule.beta2 * *second + rule.share2 * grad * grad;
  *weight =
      *weight * rule.shrink - rule.rate * (mean / (sqrtf(square) * rule.unbias + rule.epsilon));
}

#ifndef __cplusplus
static inline sgd_rule sgd_rule_of(const double *s) {
  return (sgd_rule){(float)s[SCALAR_RATE], (float)s[SCALAR_DECAY], (float)s[SCALAR_BETA1]};
}

static inline adamw_rule adamw_rule_of(const double *s) {
  return (adamw_rule){.shrink = (float)(1 - s[SCALAR_RATE] * s[SCALAR_DECAY]),
                      .epsilon = (float)s[SCALAR_EPSILON],
                      .beta1 = (float)s[SCALAR_BETA1],
                      .share1 = (float)(1 - s[SCALAR_BETA1]),
                      .beta2 = (float)s[SCALAR_BETA2],
                      .share2 = (float)(1 - s[SCALAR_BETA2]),
                      .rate = (float)(s[SCALAR_RATE] / s[SCALAR_CORRECTION1]),
                      .unbias = (float)(1 / sqrt(s[SCALAR_CORRECTION2]))};
}
#endif

#endif
