/* Bad arguments give a status and a message that a user can act on. */
#include "tests/runtime/testing.h"

#include <stdio.h>

#define ZEROS(...) tfc_zeros(TFC_SHAPE(__VA_ARGS__))

#define ASSERT_REFUSED(call, status, text)                                                         \
  do {                                                                                             \
    assert_null(call);                                                                             \
    assert_error(TFC_ERROR_##status, text);                                                        \
  } while (0)

#define ASSERT_STATUS(call, status, text)                                                          \
  do {                                                                                             \
    assert_int_equal(call, TFC_ERROR_##status);                                                    \
    assert_error(TFC_ERROR_##status, text);                                                        \
  } while (0)

TEST(a_message_has_the_line_the_op_and_both_shapes) {
  char expected[256];
  snprintf(expected, sizeof expected, "%s:%d: tfc_add: shapes [2, 3] and [4] do not broadcast",
           __FILE__, __LINE__ + 1);
  assert_null(tfc_add(ZEROS(2, 3), ZEROS(4)));
  assert_string_equal(tfc_error_message(), expected);
  assert_error(TFC_ERROR_SHAPE, "");
}

TEST(null_propagates_and_keeps_the_first_error) {
  tfc_tensor *bad = tfc_matmul(ZEROS(2, 3), ZEROS(4, 5));
  assert_null(tfc_sum(tfc_add(ZEROS(1), tfc_log(bad)), 0));
  assert_int_equal(tfc_backward(bad), TFC_ERROR_SHAPE);
  assert_true(isnan(tfc_item(bad)));
  assert_null(tfc_log(INTEGERS(1)));
  assert_true(tfc_item(FLOATS(7)) == 7);
  assert_error(TFC_ERROR_SHAPE, "tfc_matmul: shapes [2, 3] and [4, 5] are not [..., m, k] and");
}

TEST(null_is_accepted_everywhere) {
  tfc_tensor *x = ZEROS(1, 1, 1, 1), *one = ZEROS(1), *mask = INTEGERS(0);
  const void *results[] = {
      tfc_copy(NULL),
      tfc_cast(NULL, TFC_INT32),
      tfc_one_hot(NULL, 1),
      tfc_dropout(NULL, x, 0),
      tfc_reshape(NULL, TFC_SCALAR),
      tfc_unsqueeze(NULL, 0),
      tfc_transpose(NULL, 0, 0),
      tfc_permute(x, NULL, 4),
      tfc_slice(NULL, 0, 0, 0, 1),
      tfc_expand(NULL, TFC_SCALAR),
      tfc_detach(NULL),
      tfc_concat(x, NULL, 0),
      tfc_add_scalar(NULL, 1),
      tfc_less(x, NULL),
      tfc_clamp(NULL, 0, 1),
      tfc_where(mask, x, NULL),
      tfc_masked_fill(x, NULL, 0),
      tfc_max(NULL, 0),
      tfc_matmul(x, NULL),
      tfc_conv2d(x, x, NULL, 1, 0),
      tfc_max_pool2d(NULL, 1, 1),
      tfc_softmax(NULL, 0),
      tfc_layer_norm(x, one, NULL, 1),
      tfc_embedding(NULL, mask),
      tfc_cross_entropy(x, NULL),
      tfc_parameter("w", NULL),
      tfc_parameter(NULL, x),
      tfc_grad(NULL),
      tfc_clip_grad_norm(NULL, 1, 1),
      tfc_sgd((tfc_tensor *[]){NULL}, 1, 1, 0, 0),
      tfc_import(NULL, TFC_FLOAT32, TFC_SCALAR),
      tfc_retain(NULL),
      tfc_named(NULL, "x"),
      tfc_name_of(NULL),
  };
  for (size_t i = 0; i < COUNT_OF(results); i++)
    assert_null(results[i]);
  tfc_error_clear();
  ASSERT_STATUS(tfc_optimizer_step(NULL), ARGUMENT, "the optimizer is NULL");
  ASSERT_STATUS(tfc_read(one, NULL, 4), ARGUMENT, "the buffer is NULL");
  ASSERT_STATUS(tfc_assign(NULL, x), ARGUMENT, "a tensor argument is NULL");
  assert_int_equal(tfc_element_count(NULL), 0);
  tfc_release(NULL);
  tfc_clear_grad(NULL);
  tfc_optimizer_free(NULL);
}

TEST(bad_dtypes) {
  tfc_tensor *half = tfc_cast(ZEROS(3), TFC_FLOAT16);
  ASSERT_REFUSED(tfc_exp(half), DTYPE, "tfc_exp: needs float32 but got float16 [3]; convert");
  ASSERT_REFUSED(tfc_mul(ZEROS(2, 1), INTEGERS(1)), DTYPE, "got float32 [2, 1] and int32 [1]");
  ASSERT_REFUSED(tfc_cross_entropy(ZEROS(2, 3), ZEROS(2)), DTYPE, "needs float32 and int32");
  ASSERT_REFUSED(tfc_where(ZEROS(1), ZEROS(1), ZEROS(1)), DTYPE, "needs int32");
  ASSERT_REFUSED(tfc_less(half, half), DTYPE, "two float32 or two int32");
  ASSERT_REFUSED(tfc_concat(half, ZEROS(3), 0), DTYPE, "of one dtype");
  ASSERT_REFUSED(tfc_cast(half, 99), DTYPE, "99 is not a tfc_dtype");
}

TEST(bad_shapes) {
  tfc_tensor *x = ZEROS(2, 3), *deep = ZEROS(1, 1, 1, 1, 1, 1, 1, 1);
  ASSERT_REFUSED(ZEROS(2, -3), SHAPE, "negative dimension");
  ASSERT_REFUSED(ZEROS(INT64_MAX, 0, 4), SHAPE, "too many elements");
  ASSERT_REFUSED(tfc_zeros((tfc_shape){.rank = 9}), SHAPE, "rank 9 is outside 0 to 8");
  ASSERT_REFUSED(tfc_unsqueeze(deep, 0), SHAPE, "rank 9");
  ASSERT_REFUSED(tfc_unsqueeze(x, 3), SHAPE, "cannot insert axis 3");
  ASSERT_REFUSED(tfc_reshape(x, TFC_SHAPE(4, -1)), SHAPE, "[2, 3] and [4, -1] cannot hold");
  ASSERT_REFUSED(tfc_reshape(x, TFC_SHAPE(0, -1)), SHAPE, "cannot hold");
  ASSERT_REFUSED(tfc_reshape(x, TFC_SHAPE(-1, -1)), SHAPE, "negative");
  ASSERT_REFUSED(tfc_sum(x, 2), SHAPE, "shape [2, 3] has no axis 2");
  ASSERT_REFUSED(tfc_max(ZEROS(0), 0), SHAPE, "no element");
  ASSERT_REFUSED(tfc_permute(x, (int[]){1, -1}, 2), ARGUMENT, "axis 1 twice");
  ASSERT_REFUSED(tfc_slice(x, 1, 1, 4, 1), SHAPE, "1 to 4 is not a range on axis 1 of [2, 3]");
  ASSERT_REFUSED(tfc_slice(x, 1, 0, 1, 0), ARGUMENT, "the step");
  ASSERT_REFUSED(tfc_expand(x, TFC_SHAPE(1, 3)), SHAPE, "[2, 3] and [1, 3]");
  ASSERT_REFUSED(tfc_concat(x, ZEROS(3, 3), 1), SHAPE, "may differ only");
  ASSERT_STATUS(tfc_read(x, (float[5]){0}, 20), ARGUMENT, "takes 24 bytes, but the buffer has 20");
  assert_true(isnan(tfc_item(x)));
  assert_error(TFC_ERROR_SHAPE, "needs one element");
}

TEST(bad_layers) {
  tfc_tensor *x = ZEROS(2, 3), *images = ZEROS(1, 4, 4, 3), *filters = ZEROS(5, 5, 3, 2);
  ASSERT_REFUSED(tfc_matmul(x, ZEROS(3)), SHAPE, "[2, 3] and [3]");
  ASSERT_REFUSED(tfc_matmul(ZEROS(2, 1, 1), ZEROS(3, 1, 1)), SHAPE, "leading axes");
  ASSERT_REFUSED(tfc_conv2d(images, ZEROS(3, 3, 1, 2), ZEROS(2), 1, 0), SHAPE, "[3, 3, 1, 2]");
  ASSERT_REFUSED(tfc_conv2d(images, filters, ZEROS(3), 1, 1), SHAPE, "[5, 5, 3, 2] and [3]");
  ASSERT_REFUSED(tfc_conv2d(images, filters, ZEROS(2), 1, 0), SHAPE, "5 x 5 window does not fit");
  ASSERT_REFUSED(tfc_max_pool2d(images, 2, 0), ARGUMENT, "the stride (0)");
  ASSERT_REFUSED(tfc_avg_pool2d(x, 2, 2), SHAPE, "[batch, height, width, channels]");
  ASSERT_REFUSED(tfc_layer_norm(x, ZEROS(2), ZEROS(2), 1), SHAPE, "[2, 3] and [2]");
  ASSERT_REFUSED(tfc_cross_entropy(x, INTEGERS(0)), SHAPE, "[2, 3] and [1]");
  ASSERT_REFUSED(tfc_cross_entropy(x, INTEGERS(0, 3)), ARGUMENT,
                 "index 3 at position 1 is outside the 3 classes");
  ASSERT_REFUSED(tfc_embedding(x, INTEGERS(-1)), ARGUMENT, "outside the 2 rows");
  ASSERT_REFUSED(tfc_one_hot(INTEGERS(4), 4), ARGUMENT, "outside the 4 classes");
  ASSERT_REFUSED(tfc_dropout(NULL, x, NAN), ARGUMENT, "from 0 to 1");
  ASSERT_REFUSED(tfc_clamp(x, 1, 0), ARGUMENT, "not a range");
}

TEST(bad_backward_passes) {
  tfc_tensor *w = test_parameter("w", FLOATS(1, 2));
  ASSERT_STATUS(tfc_backward(tfc_exp(w)), SHAPE, "the loss has shape [2]");
  ASSERT_STATUS(tfc_backward(FLOATS(1)), ARGUMENT, "depends on no parameter");

  tfc_tensor *hidden = tfc_exp(w), *loss = tfc_sum(hidden, 0);
  assert_int_equal(tfc_backward(loss), TFC_OK);
  ASSERT_STATUS(tfc_backward(loss), ARGUMENT, "freed the graph");
  ASSERT_STATUS(tfc_backward(tfc_mean(hidden, 0)), ARGUMENT, "freed the graph of tensor [2]");

  loss = tfc_sum(tfc_mul(w, w), 0);
  tfc_assign(w, FLOATS(3));
  ASSERT_STATUS(tfc_backward(loss), ARGUMENT, "parameter w was updated after mul used it");
}

TEST(bad_optimizers) {
  tfc_tensor *w = test_parameter("w", FLOATS(1)), *plain = FLOATS(1);
  ASSERT_REFUSED(tfc_sgd(&plain, 1, 1, 0, 0), ARGUMENT, "is not a parameter");
  ASSERT_REFUSED(tfc_sgd((tfc_tensor *[]){w, w}, 2, 1, 0, 0), ARGUMENT, "0 and 1 are the same");
  ASSERT_REFUSED(tfc_sgd(&w, 1, NAN, 0, 0), ARGUMENT, "the rate must be finite");
  ASSERT_REFUSED(tfc_adamw(&w, 1, 1, 0.9, 1, 0, 0), ARGUMENT, "beta2 must be");
  ASSERT_REFUSED(tfc_clip_grad_norm(&w, 1, 0), ARGUMENT, "must be positive");
  ASSERT_STATUS(tfc_assign(w, FLOATS(1, 2)), SHAPE, "[1] and [2]");
}

TEST(missing_devices) {
  ASSERT_STATUS(tfc_use_device((tfc_device){TFC_DEVICE_CUDA + 1, 0}), DEVICE,
                "not a tfc_device_type");
  ASSERT_REFUSED(tfc_to_device(ZEROS(1), (tfc_device){TFC_DEVICE_CPU, -1}), DEVICE, "cpu:-1");
  assert_int_equal(tfc_device_count(TFC_DEVICE_CPU), 1);
  assert_int_equal(tfc_synchronize(), TFC_OK);
  ASSERT_STATUS(tfc_use_device((tfc_device){TFC_DEVICE_CPU, 1}), DEVICE, "no device cpu:1");
  assert_int_equal(tfc_use_device((tfc_device){TFC_DEVICE_CPU, 0}), TFC_OK);
  assert_int_equal(tfc_device_of(ZEROS(1)).type, TFC_DEVICE_CPU);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      CHECKED(a_message_has_the_line_the_op_and_both_shapes),
      CHECKED(null_propagates_and_keeps_the_first_error),
      CHECKED(null_is_accepted_everywhere),
      CHECKED(bad_dtypes),
      CHECKED(bad_shapes),
      CHECKED(bad_layers),
      CHECKED(bad_backward_passes),
      CHECKED(bad_optimizers),
      CHECKED(missing_devices),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
