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

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_level_keeps_and_replaces_its_keys_until_the_memo_is_full),
      cmocka_unit_test(threads_that_add_the_same_keys_lose_none),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
