/* Kernels that are large enough to be split among threads, against the same on one thread. */
#include "tests/runtime/testing.h"

#include <cblas.h>
#include <stdlib.h>

enum { RESULTS = 5 };

static void train(int threads, tfc_tensor *results[RESULTS]) {
  openblas_set_num_threads(threads);
  tfc_rng *rng = tfc_rng_new(3);
  tfc_tensor *weights[] = {
      test_parameter("images", tfc_normal(rng, TFC_SHAPE(7, 30, 34, 16), 0, 1)),
      test_parameter("kernel", tfc_normal(rng, TFC_SHAPE(3, 3, 16, 32), 0, 0.1)),
      test_parameter("bias", tfc_normal(rng, TFC_SHAPE(32), 0, 1))};
  tfc_tensor *x = results[0] = tfc_conv2d(weights[0], weights[1], weights[2], 1, 1);
  x = results[1] = tfc_mul(tfc_transpose(x, 1, 2), tfc_normal(rng, TFC_SHAPE(7, 1, 30, 1), 0, 1));
  x = tfc_add(tfc_max_pool2d(x, 2, 2), tfc_avg_pool2d(x, 2, 2));
  tfc_backward(tfc_sum(tfc_tanh(x), TFC_ALL_AXES));
  tfc_optimizer *optimizer = tfc_sgd(weights, 3, 0.01, 0.9, 0);
  tfc_optimizer_step(optimizer);
  for (int i = 0; i < 3; i++)
    results[2 + i] = weights[i];
  tfc_optimizer_free(optimizer);
  tfc_rng_free(rng);
}

TEST(three_threads_agree_with_one) {
  tfc_tensor *alone[RESULTS], *shared[RESULTS];
  train(1, alone);
  train(3, shared);
  for (int i = 0; i < RESULTS; i++) {
    float *expected = values_of(alone[i]), *actual = values_of(shared[i]);
    for (int64_t j = 0; j < tfc_element_count(alone[i]); j++)
      if (!is_close(actual[j], expected[j], 1e-4))
        fail_msg("element %lld of result %d is %g, not %g", (long long)j, i, actual[j],
                 expected[j]);
    free(expected);
    free(actual);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {CHECKED(three_threads_agree_with_one)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
