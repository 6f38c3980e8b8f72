/* Rounding, and what becomes of NaN and Inf. */
#include "tests/runtime/testing.h"

#include <float.h>
#include <stdlib.h>

#define INF INFINITY

typedef struct half_format {
  tfc_dtype dtype;
  int fraction_bits, bias;
} half_format;

static const half_format formats[] = {{TFC_FLOAT16, 10, 15}, {TFC_BFLOAT16, 7, 127}};

static int infinity_of(half_format format) {
  return (2 * format.bias + 1) << format.fraction_bits;
}

/* Reads infinity's bits as the next power of two, which is how overflow rounds. */
static double magnitude_of(half_format format, int bits) {
  int exponent = bits >> format.fraction_bits;
  double fraction = ldexp(bits % (1 << format.fraction_bits), -format.fraction_bits);
  return exponent ? ldexp(1 + fraction, exponent - format.bias) : ldexp(fraction, 1 - format.bias);
}

TEST(every_half_widens_exactly) {
  static uint16_t halves[1 << 16];
  for (int bits = 0; bits < 1 << 16; bits++)
    halves[bits] = bits;
  for (const half_format *f = formats; f < formats + COUNT_OF(formats); f++) {
    float *actual = values_of(tfc_import(halves, f->dtype, TFC_SHAPE(1 << 16)));
    for (int bits = 0; bits < 1 << 15; bits++) {
      int excess = bits - infinity_of(*f);
      double expected = excess < 0 ? magnitude_of(*f, bits) : excess == 0 ? INF : NAN;
      assert_true(is_close(actual[bits], expected, 0));
      assert_true(is_close(actual[bits + (1 << 15)], -expected, 0));
    }
    free(actual);
  }
}

/* Each half itself, and the floats below, at and above its midpoint with the next one. */
TEST(narrowing_rounds_to_nearest_even) {
  static float floats[1 << 15][4];
  static uint16_t halves[1 << 15][4];
  for (const half_format *f = formats; f < formats + COUNT_OF(formats); f++) {
    int count = infinity_of(*f);
    for (int bits = 0; bits < count; bits++) {
      float middle = (float)((magnitude_of(*f, bits) + magnitude_of(*f, bits + 1)) / 2);
      floats[bits][0] = -(float)magnitude_of(*f, bits);
      floats[bits][1] = nextafterf(middle, 0);
      floats[bits][2] = middle;
      floats[bits][3] = nextafterf(middle, INF);
    }
    tfc_tensor *wide = tfc_import(floats, TFC_FLOAT32, TFC_SHAPE(count, 4));
    tfc_read(tfc_cast(wide, f->dtype), halves, count * sizeof *halves);
    for (int bits = 0; bits < count; bits++) {
      const uint16_t expected[] = {bits | 0x8000, bits, bits + bits % 2, bits + 1};
      assert_memory_equal(halves[bits], expected, sizeof expected);
    }
    tfc_tensor *odd_nan = tfc_import(&(uint32_t){0x7f800001}, TFC_FLOAT32, TFC_SCALAR);
    assert_true(isnan(tfc_item(tfc_cast(odd_nan, f->dtype))));
    ASSERT_VALUES(tfc_cast(FLOATS(NAN, -INF, FLT_MAX), f->dtype), NAN, -INF, INF);
  }
}

TEST(halves_can_be_viewed_and_differentiated) {
  tfc_tensor *w = test_parameter("w", tfc_reshape(FLOATS(1, 2, 3, 4), TFC_SHAPE(2, 2)));
  tfc_tensor *half = tfc_copy(tfc_transpose(tfc_cast(w, TFC_FLOAT16), 0, 1));
  ASSERT_VALUES(tfc_cast(half, TFC_BFLOAT16), 1, 3, 2, 4);
  tfc_tensor *twice = tfc_cast(tfc_concat(half, half, 0), TFC_FLOAT32);
  tfc_backward(tfc_sum(tfc_mul(twice, FLOATS(1, 1e6f)), TFC_ALL_AXES));
  ASSERT_VALUES(tfc_grad(w), 2, 2, 2e6, 2e6);
}

TEST(casting_to_int32_saturates) {
  int32_t actual[5];
  tfc_read(tfc_cast(FLOATS(-1.9f, 3e9f, -INF, NAN, -0x1p31f), TFC_INT32), actual, sizeof actual);
  const int32_t expected[] = {-1, INT32_MAX, INT32_MIN, 0, INT32_MIN};
  assert_memory_equal(actual, expected, sizeof expected);
}

TEST(exp_is_within_two_ulp_over_its_range) {
  enum { COUNT = 400000 };
  tfc_tensor *x = tfc_cast(tfc_arange(COUNT), TFC_FLOAT32);
  x = tfc_sub_scalar(tfc_mul_scalar(x, 200.0 / COUNT), 108);
  float *inputs = values_of(x), *actual = values_of(tfc_exp(x));
  for (int i = 0; i < COUNT; i++) {
    double exact = exp((double)inputs[i]), ulp = fmax(ldexp(1, ilogb(exact) - 23), 0x1p-149);
    if (exact > FLT_MAX ? actual[i] != INF : !(fabs(actual[i] - exact) <= 2 * ulp))
      fail_msg("exp(%.9g) is %.9g, not %.9g", inputs[i], actual[i], exact);
  }
  free(inputs);
  free(actual);
  ASSERT_VALUES(tfc_exp(FLOATS(NAN, INF, -INF, FLT_MAX, -FLT_MAX, 0)), NAN, INF, 0, INF, 0, 1);
}

TEST(arithmetic_follows_ieee) {
  ASSERT_VALUES(tfc_log(FLOATS(0, -1)), -INF, NAN);
  ASSERT_VALUES(tfc_sqrt(FLOATS(-1, INF)), NAN, INF);
  ASSERT_VALUES(tfc_div(FLOATS(0, 1, INF), FLOATS(0, 0, INF)), NAN, INF, NAN);
  ASSERT_VALUES(tfc_sum(FLOATS(FLT_MAX, FLT_MAX), 0), INF);
  ASSERT_VALUES(tfc_matmul(tfc_zeros(TFC_SHAPE(1, 1)), tfc_full(TFC_SHAPE(1, 1), INF)), NAN);
  ASSERT_VALUES(tfc_equal(FLOATS(NAN, 0, INF), FLOATS(NAN, -0.f, INF)), 0, 1, 1);
}

TEST(stable_ops_stay_finite) {
  tfc_tensor *x = test_parameter("x", FLOATS(-1e30f, 1e30f));
  ASSERT_VALUES(tfc_sigmoid(x), 0, 1);
  ASSERT_VALUES(tfc_softmax(x, 0), 0, 1);
  ASSERT_VALUES(tfc_log_softmax(x, 0), -2e30, 0);
  ASSERT_VALUES(tfc_cross_entropy(tfc_unsqueeze(x, 0), INTEGERS(0)), 2e30);
  ASSERT_VALUES(tfc_layer_norm(x, FLOATS(1, 1), FLOATS(0, 0), 0), -1, 1);
  tfc_backward(tfc_sum(tfc_gelu(x), 0));
  ASSERT_VALUES(tfc_grad(x), 0, 1);
}

TEST(nan_is_never_swallowed) {
  tfc_tensor *x = FLOATS(-1, NAN, 2, 0);
  ASSERT_VALUES(tfc_relu(x), 0, NAN, 2, 0);
  ASSERT_VALUES(tfc_clamp(x, 0, 1), 0, NAN, 1, 0);
  ASSERT_VALUES(tfc_maximum(x, FLOATS(1, 1, NAN, 1)), 1, NAN, NAN, 1);
  ASSERT_VALUES(tfc_minimum(x, FLOATS(1, 1, NAN, 1)), -1, NAN, NAN, 0);
  ASSERT_VALUES(tfc_max(x, 0), NAN);
  ASSERT_VALUES(tfc_argmax(x, 0), 1);
  ASSERT_VALUES(tfc_softmax(x, 0), NAN, NAN, NAN, NAN);
  ASSERT_VALUES(tfc_cross_entropy(tfc_unsqueeze(x, 0), INTEGERS(0)), NAN);
  ASSERT_VALUES(tfc_sigmoid(FLOATS(NAN)), NAN);
  tfc_tensor *image = tfc_expand(tfc_reshape(x, TFC_SHAPE(1, 2, 2, 1)), TFC_SHAPE(1, 2, 2, 9));
  ASSERT_VALUES(tfc_max_pool2d(image, 2, 2), NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN);
}

TEST(nan_passes_through_clipping) {
  tfc_tensor *w = test_parameter("w", FLOATS(0, 0));
  tfc_backward(tfc_sum(tfc_mul(w, FLOATS(NAN, 5)), 0));
  tfc_clip_grad_value(&w, 1, 1);
  ASSERT_VALUES(tfc_grad(w), NAN, 1);
  ASSERT_VALUES(tfc_clip_grad_norm(&w, 1, 1), NAN);
  ASSERT_VALUES(tfc_grad(w), NAN, NAN);
}

TEST(only_a_fully_masked_row_gives_nan) {
  tfc_tensor *scores = test_parameter("scores", FLOATS(1, 1, 5));
  ASSERT_VALUES(tfc_softmax(tfc_masked_fill(scores, INTEGERS(1), -INF), 0), NAN, NAN, NAN);
  tfc_tensor *weights = tfc_softmax(tfc_masked_fill(scores, INTEGERS(0, 0, 1), -INF), 0);
  ASSERT_VALUES(weights, 0.5, 0.5, 0);
  tfc_backward(tfc_sum(tfc_mul(weights, FLOATS(4, 0, 9)), 0));
  ASSERT_VALUES(tfc_grad(scores), 1, -1, 0);
}

static tfc_tensor *slope(tfc_tensor *y, tfc_tensor *x) {
  tfc_clear_grad(x);
  tfc_backward(tfc_sum(y, TFC_ALL_AXES));
  return tfc_grad(x);
}

TEST(gradients_at_awkward_points) {
  tfc_tensor *x = test_parameter("x", FLOATS(0, 0, 0, 0));
  ASSERT_VALUES(slope(tfc_sqrt(x), x), INF, INF, INF, INF);
  ASSERT_VALUES(slope(tfc_mul(tfc_log(x), FLOATS(1, 0, -1, 0)), x), INF, NAN, -INF, NAN);
  ASSERT_VALUES(slope(tfc_sqrt(tfc_relu(x)), x), 0, 0, 0, 0);
  ASSERT_VALUES(slope(tfc_abs(x), x), 0, 0, 0, 0);
  ASSERT_VALUES(slope(tfc_pow(x, FLOATS(0, 1, 2, 0.5f)), x), 0, 1, 0, INF);
  ASSERT_VALUES(slope(tfc_maximum(x, FLOATS(0, 1, -1, 0)), x), 0.5, 0, 1, 0.5);
  ASSERT_VALUES(slope(tfc_max(x, 0), x), 1, 0, 0, 0);
  ASSERT_VALUES(slope(tfc_max_pool2d(tfc_reshape(x, TFC_SHAPE(1, 2, 2, 1)), 2, 2), x), 1, 0, 0, 0);
}

/* The agent does not scan a TFC_OP_SELECTS op whose inputs are finite. */
TEST(selecting_ops_stay_finite_at_the_extremes) {
  const float big = FLT_MAX;
  tfc_tensor *x = test_parameter("x", FLOATS(-big, big)), *low = FLOATS(-big, -big);
  ASSERT_VALUES(tfc_copy(x), -big, big);
  ASSERT_VALUES(tfc_concat(x, low, 0), -big, big, -big, -big);
  ASSERT_VALUES(tfc_neg(x), big, -big);
  ASSERT_VALUES(tfc_abs(x), big, big);
  ASSERT_VALUES(tfc_relu(x), 0, big);
  ASSERT_VALUES(tfc_maximum(x, low), -big, big);
  ASSERT_VALUES(tfc_minimum(x, low), -big, -big);
  ASSERT_VALUES(tfc_where(INTEGERS(0, 1), x, low), -big, big);
  ASSERT_VALUES(tfc_max(low, 0), -big);
  ASSERT_VALUES(tfc_embedding(tfc_unsqueeze(x, 1), INTEGERS(1, 0)), big, -big);
  ASSERT_VALUES(slope(tfc_mul_scalar(tfc_relu(x), big), x), 0, big);
  ASSERT_VALUES(slope(tfc_mul_scalar(tfc_max(x, 0), big), x), 0, big);
  ASSERT_VALUES(slope(tfc_mul_scalar(tfc_slice(x, 0, 0, 1, 1), big), x), big, 0);
}

/* The kernels start each maximum at -Inf, so a window that held no pixel would give that. */
TEST(no_window_of_max_pooling_is_empty) {
  tfc_tensor *images = tfc_full(TFC_SHAPE(1, 4, 5, 1), -FLT_MAX);
  for (int size = 1; size <= 4; size++)
    for (int stride = 1; stride <= 6; stride++) {
      tfc_tensor *pooled = tfc_max_pool2d(images, size, stride);
      ASSERT_VALUES(tfc_max(tfc_abs(pooled), TFC_ALL_AXES), FLT_MAX);
    }
  assert_null(tfc_max_pool2d(images, 0, 1));
  assert_error(TFC_ERROR_ARGUMENT, "must be positive");
  assert_null(tfc_max_pool2d(images, 5, 1));
  assert_error(TFC_ERROR_SHAPE, "does not fit");
  assert_null(tfc_max_pool2d(tfc_zeros(TFC_SHAPE(1, 0, 0, 1)), 1, 1));
  assert_error(TFC_ERROR_SHAPE, "does not fit");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      CHECKED(every_half_widens_exactly),
      CHECKED(narrowing_rounds_to_nearest_even),
      CHECKED(halves_can_be_viewed_and_differentiated),
      CHECKED(casting_to_int32_saturates),
      CHECKED(exp_is_within_two_ulp_over_its_range),
      CHECKED(arithmetic_follows_ieee),
      CHECKED(stable_ops_stay_finite),
      CHECKED(nan_is_never_swallowed),
      CHECKED(nan_passes_through_clipping),
      CHECKED(only_a_fully_masked_row_gives_nan),
      CHECKED(gradients_at_awkward_points),
      CHECKED(selecting_ops_stay_finite_at_the_extremes),
      CHECKED(no_window_of_max_pooling_is_empty),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
