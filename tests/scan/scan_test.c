#include "agent/tensor/scan.h"
#include "agent/tensor/view.h"
#include "tests/scan/trials.h"
#include "tests/support/cmocka.h"

#include <fenv.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

TEST(each_kernel_agrees_with_the_reference) {
  for (const struct scan_kernels *set = scan_kernel_sets;
       set < scan_kernel_sets + scan_kernel_set_count; set++) {
    if (!set->usable()) {
      printf("skipped: the %s kernels, which this processor lacks\n", set->name);
      continue;
    }
    for (enum dtype dtype = DTYPE_F16; dtype <= DTYPE_F8_E4M3FNUZ; dtype++)
      assert_int_equal(scan_trials(set, dtype, dtype <= DTYPE_F64 ? 500 : 100), 0);
  }
}

TEST(narrow_counters_do_not_wrap) {
  int64_t count = 100000;
  uint16_t *halves = malloc(count * sizeof *halves);
  for (int64_t i = 0; i < count; i++)
    halves[i] = 0xfc00;
  struct census census;
  scan_census(&(struct agent_view){.data = halves, .shape = &count, .rank = 1, .dtype = DTYPE_F16},
              &census);
  free(halves);
  assert_int_equal(census.neg_inf, count);
  assert_int_equal(census.pos_inf + census.nan, 0);
}

TEST(the_fast_scan_raises_no_floating_point_flag) {
  const double values[] = {1e300, 1e-300, 0.1, __builtin_nans("")};
  uint32_t absmax;
  feclearexcept(FE_ALL_EXCEPT);
  for (int64_t count = 1; count <= 4; count++) {
    struct agent_view view = {.data = values, .shape = &count, .rank = 1, .dtype = DTYPE_F64};
    assert_int_equal(scan_is_finite(&view, &absmax), count < 4);
  }
  assert_int_equal(fetestexcept(FE_ALL_EXCEPT), 0);
}

static int shares_run;

static bool share_in_three(agent_share *run, void *task) {
  for (int index = 3; index--; shares_run++)
    run(task, index, 3);
  return true;
}

TEST(a_large_scan_misses_nothing_at_the_edge_of_a_block_or_a_share) {
  enum { BLOCK = 32768, COUNT = 7 * BLOCK + 5 };
  static float values[COUNT];
  const struct agent_host *hosts[] = {NULL, &(struct agent_host){.share_work = share_in_three}};
  const int edges[] = {1, COUNT / 3 - BLOCK, COUNT / 3, 2 * COUNT / 3, COUNT - BLOCK, COUNT - 1};
  struct agent_view view = {
      .data = values, .shape = &(int64_t){COUNT}, .rank = 1, .dtype = DTYPE_F32};
  for (size_t i = 0; i < 4 * ARRAY_LENGTH(edges); i++) {
    float *element = &values[edges[i / 4] - i % 2];
    uint32_t absmax;
    *element = -2;
    assert_true(scan_output_is_finite(hosts[i / 2 % 2], &view, &absmax));
    assert_int_equal(absmax, 0x40000000);
    *element = __builtin_nanf("");
    assert_false(scan_output_is_finite(hosts[i / 2 % 2], &view, &absmax));
    *element = 0;
  }
  assert_int_equal(shares_run, ARRAY_LENGTH(edges) * 4 * 3);
}

static bool is_whole(int64_t rows, int64_t columns, int64_t row_stride, int64_t column_stride) {
  return view_is_whole(&(struct agent_view){.shape = (int64_t[]){rows, columns},
                                            .strides = (int64_t[]){row_stride, column_stride},
                                            .rank = 2,
                                            .dtype = DTYPE_F32,
                                            .storage.bytes = 6 * sizeof(float)});
}

TEST(only_a_view_of_every_byte_is_whole) {
  assert_true(is_whole(2, 3, 3, 1));
  assert_true(is_whole(3, 2, 1, 3));
  assert_false(is_whole(2, 2, 3, 1));
  assert_false(is_whole(2, 3, 0, 1));
  assert_false(is_whole(3, 3, 1, 1));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(narrow_counters_do_not_wrap),
      cmocka_unit_test(the_fast_scan_raises_no_floating_point_flag),
      cmocka_unit_test(a_large_scan_misses_nothing_at_the_edge_of_a_block_or_a_share),
      cmocka_unit_test(only_a_view_of_every_byte_is_whole),
      cmocka_unit_test(each_kernel_agrees_with_the_reference),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
