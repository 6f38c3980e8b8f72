#include "common/base/memo.h"
#include "tests/support/cmocka.h"

#include <pthread.h>

TEST(every_level_keeps_and_replaces_its_keys_until_the_memo_is_full) {
  static struct memo memo;
  for (uint64_t key = 0; key < (uint64_t)2 * MEMO_CAPACITY; key++)
    memo_put(&memo, key * 48, key + 1);
  for (uint64_t key = 0; key < MEMO_CAPACITY; key++) {
    assert_int_equal(memo_find(&memo, key * 48), key + 1);
    memo_put(&memo, key * 48, key + 2);
    assert_int_equal(memo_find(&memo, key * 48), key + 2);
  }
  assert_int_equal(memo_find(&memo, 1), 0);
}

enum { THREADS = 4, SHARED_KEYS = 30000 };

static void *fill(void *memo) {
  for (uint64_t key = 1; key <= SHARED_KEYS; key++)
    memo_put(memo, key, key);
  return NULL;
}

TEST(threads_that_add_the_same_keys_lose_none) {
  static struct memo memo;
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++)
    assert_int_equal(pthread_create(&threads[i], NULL, fill, &memo), 0);
  for (int i = 0; i < THREADS; i++)
    pthread_join(threads[i], NULL);
  for (uint64_t key = 1; key <= SHARED_KEYS; key++)
    assert_int_equal(memo_find(&memo, key), key);
}

TEST(a_growing_memo_keeps_ten_times_as_many) {
  static struct memo memo;
  for (uint64_t key = 1; key <= (uint64_t)10 * MEMO_CAPACITY; key++)
    assert_true(memo_put_growing(&memo, key * 64, key));
  for (uint64_t key = 1; key <= (uint64_t)10 * MEMO_CAPACITY; key += 97)
    assert_int_equal(memo_find(&memo, key * 64), key);
  memo_clear(&memo);
  assert_true(memo_is_empty(&memo));
  assert_int_equal(memo_find(&memo, (uint64_t)640 * MEMO_CAPACITY), 0);
}

static void *count_keys(void *memo) {
  for (uint64_t key = 1; key <= 100; key++)
    for (int i = 0; i < 100; i++)
      memo_count(memo, key);
  return NULL;
}

TEST(threads_that_count_lose_nothing_and_adding_keeps_the_first_value) {
  static struct memo memo;
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++)
    assert_int_equal(pthread_create(&threads[i], NULL, count_keys, &memo), 0);
  for (int i = 0; i < THREADS; i++)
    pthread_join(threads[i], NULL);
  for (uint64_t key = 1; key <= 100; key++)
    assert_int_equal(memo_add(&memo, key, 1), THREADS * 100);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_growing_memo_keeps_ten_times_as_many),
      cmocka_unit_test(threads_that_count_lose_nothing_and_adding_keeps_the_first_value),
      cmocka_unit_test(every_level_keeps_and_replaces_its_keys_until_the_memo_is_full),
      cmocka_unit_test(threads_that_add_the_same_keys_lose_none),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
