/* Lifetimes, graphs and the allocator. */
#include "tests/runtime/testing.h"

static uint64_t live_blocks(void) {
  return tfc_memory_stat(TFC_MEMORY_LIVE_BLOCKS);
}

TEST(a_pool_releases_what_is_still_held) {
  tfc_pool_begin();
  tfc_tensor *early = FLOATS(1), *kept = tfc_retain(FLOATS(2));
  FLOATS(3);
  tfc_tensor *parameter = test_parameter("w", early);
  tfc_release(early);
  assert_int_equal(live_blocks(), 3);
  tfc_pool_end();
  assert_int_equal(live_blocks(), 2);
  ASSERT_VALUES(tfc_add(kept, parameter), 3);
  tfc_release(kept);
}

TEST(a_returned_tensor_moves_to_the_outer_pool) {
  tfc_pool_begin();
  tfc_pool_begin();
  tfc_tensor *result = tfc_pool_return(tfc_neg(FLOATS(1)));
  assert_int_equal(live_blocks(), 1);
  tfc_pool_begin();
  assert_true(tfc_item(tfc_pool_return(result)) == -1);
  tfc_pool_end();
  assert_int_equal(live_blocks(), 0);
}

TEST(views_and_graphs_keep_their_inputs) {
  tfc_tensor *w = test_parameter("w", FLOATS(1, 2));
  tfc_pool_begin();
  tfc_tensor *view = tfc_pool_return(tfc_slice(FLOATS(4, 5, 6), 0, 1, 3, 1));
  tfc_pool_begin();
  tfc_tensor *loss = tfc_pool_return(tfc_sum(tfc_mul(tfc_mul(w, w), view), 0));
  tfc_release(view);
  tfc_backward(loss);
  assert_int_equal(live_blocks(), 4); /* w, its first value, its gradient and the loss */
  ASSERT_VALUES(tfc_grad(w), 10, 24);
}

TEST(gradients_accumulate_until_cleared) {
  tfc_tensor *w = test_parameter("w", FLOATS(3));
  tfc_backward(w);
  tfc_backward(tfc_mul(w, tfc_detach(w)));
  ASSERT_VALUES(tfc_grad(w), 4);
  tfc_clear_grad(w);
  ASSERT_VALUES(tfc_grad(w), 0);

  assert_true(tfc_enable_grad(false));
  tfc_tensor *constant = tfc_mul(w, w);
  assert_false(tfc_enable_grad(true));
  tfc_backward(tfc_mul(w, constant));
  ASSERT_VALUES(tfc_grad(w), 9);
}

TEST(a_graph_may_be_deeper_than_the_stack) {
  enum { DEPTH = 50000 };
  tfc_tensor *w = test_parameter("w", FLOATS(1));
  for (int differentiate = 0; differentiate < 2; differentiate++) {
    tfc_tensor *total = tfc_copy(w);
    for (int i = 1; i < DEPTH; i++) {
      tfc_tensor *previous = total;
      total = tfc_add(previous, w);
      tfc_release(previous);
    }
    if (differentiate)
      tfc_backward(total);
    tfc_release(total);
  }
  ASSERT_VALUES(tfc_grad(w), DEPTH);
}

TEST(freed_memory_is_reused) {
  tfc_memory_trim();
  tfc_release(tfc_zeros(TFC_SHAPE(1000)));
  assert_int_equal(tfc_memory_stat(TFC_MEMORY_CACHED_BYTES), 4096);
  uint64_t hits = tfc_memory_stat(TFC_MEMORY_CACHE_HITS);
  tfc_zeros(TFC_SHAPE(1024));
  assert_int_equal(tfc_memory_stat(TFC_MEMORY_CACHE_HITS), hits + 1);
  assert_int_equal(tfc_memory_stat(TFC_MEMORY_CACHED_BYTES), 0);
  assert_int_equal(tfc_memory_stat(TFC_MEMORY_LIVE_BYTES), 4096);
  tfc_zeros(TFC_SHAPE(1025));
  assert_int_equal(tfc_memory_stat(TFC_MEMORY_LIVE_BYTES), 4096 + 5120);
}

TEST(out_of_memory_gives_the_request_and_the_statistics) {
  tfc_memory_set_limit(8192);
  tfc_zeros(TFC_SHAPE(1024));
  tfc_release(tfc_zeros(TFC_SHAPE(512)));
  assert_non_null(tfc_zeros(TFC_SHAPE(1024))); /* fits once the cache is emptied */
  assert_null(tfc_zeros(TFC_SHAPE(3, 100)));
  tfc_memory_set_limit(0);
  assert_error(
      TFC_ERROR_OUT_OF_MEMORY,
      "tfc_zeros: out of memory on cpu:0: asked for 1200 bytes, with 8192 bytes live in 2");
}

static void train_one_step(void) {
  tfc_pool_begin();
  tfc_tensor *p[] = {tfc_parameter("filters", tfc_full(TFC_SHAPE(2, 2, 1, 4), 1)),
                     tfc_parameter("bias", FLOATS(1, 2, 3, 4))};
  tfc_optimizer *optimizer = tfc_adamw(p, 2, 0.1, 0.9, 0.99, 1e-8, 0);
  tfc_tensor *x = tfc_conv2d(tfc_full(TFC_SHAPE(2, 5, 5, 1), 1), p[0], p[1], 1, 0);
  x = tfc_reshape(tfc_transpose(tfc_max_pool2d(tfc_relu(x), 2, 2), 1, 3), TFC_SHAPE(2, 4, 4));
  x = tfc_layer_norm(tfc_softmax(tfc_matmul(x, tfc_sqrt(x)), 1), p[1], p[1], 1);
  tfc_backward(tfc_cross_entropy(tfc_mean(x, 1), INTEGERS(0, 1)));
  tfc_clip_grad_norm(p, 2, 1);
  tfc_optimizer_step(optimizer);
  tfc_optimizer_free(optimizer);
  tfc_release(p[0]);
  tfc_release(p[1]);
  tfc_pool_end();
}

TEST(running_out_at_any_point_leaks_nothing) {
  for (uint64_t limit = 1;; limit += 16) {
    tfc_memory_set_limit(limit);
    train_one_step();
    tfc_memory_set_limit(0);
    assert_int_equal(live_blocks(), 0);
    if (tfc_error_status() == TFC_OK)
      break;
    assert_error(TFC_ERROR_OUT_OF_MEMORY, "limit");
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      CHECKED(a_pool_releases_what_is_still_held),
      CHECKED(a_returned_tensor_moves_to_the_outer_pool),
      CHECKED(views_and_graphs_keep_their_inputs),
      CHECKED(gradients_accumulate_until_cleared),
      CHECKED(a_graph_may_be_deeper_than_the_stack),
      CHECKED(freed_memory_is_reused),
      CHECKED(out_of_memory_gives_the_request_and_the_statistics),
      CHECKED(running_out_at_any_point_leaks_nothing),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
