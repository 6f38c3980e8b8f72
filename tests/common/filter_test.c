#include "common/filter/filter.h"
#include "tests/support/cmocka.h"

#include <math.h>
#include <string.h>

static const float numbers[] = {0, -3, 4, INFINITY, 0, 1};
static const int64_t shape[] = {2, 3};

static struct filter_subject traced(void) {
  return (struct filter_subject){.name = "block/dense/mm",
                                 .label = "fc.weight",
                                 .op = "aten::mm",
                                 .file = "/src/train.py",
                                 .line = 12,
                                 .phase = PHASE_FORWARD,
                                 .step = 7,
                                 .dtype = DTYPE_F32,
                                 .rank = 2,
                                 .shape = shape,
                                 .knowledge = KNOWN_MEASURED,
                                 .classes = VALUE_POS_INF,
                                 .absmax = 4};
}

static enum truth test(const char *source, const struct filter_subject *subject) {
  struct syntax_error error = {0};
  struct filter *filter = filter_parse(source, (struct filter_context){0}, &error);
  if (!filter)
    fail_msg("%s: %s", source, error.message);
  enum truth truth = filter_test(filter, subject);
  filter_free(filter);
  return truth;
}

static void the_trace_settles_what_it_can_and_values_the_rest(void **state) {
  (void)state;
  static const struct {
    const char *source;
    enum truth from_trace, from_values;
  } cases[] = {
      {"has_inf_or_nan && !has_nan", TRUTH_YES, TRUTH_YES},
      {"absmax > 2 + 1 * 2", TRUTH_NO, TRUTH_NO},
      {"absmax >= (6 + 2) / 2 and not -absmax > 0", TRUTH_YES, TRUTH_YES},
      {"op == MM, name == dense/mm, name ~ 'c\\.w', file == train.py", TRUTH_YES, TRUTH_YES},
      {"name == ense/mm || op != \"aten::mm\" || name !~ \"\\w\"", TRUTH_NO, TRUTH_NO},
      {"step in 5-7 && step = 7..9 && step != 1-6 && line == 12-", TRUTH_YES, TRUTH_YES},
      {"shape == [2, 3] && shape[-1] == 3 && shape != [2]", TRUTH_YES, TRUTH_YES},
      {"shape[2] >= 0 || shape[2] < 0 || is_all_zero", TRUTH_NO, TRUTH_NO},
      {"zeros == 2 && negatives == 1 && infs == 1", TRUTH_UNKNOWN, TRUTH_YES},
      {"min == -3 && max == 4 && mean == 0.4 && std > 2.244 && std < 2.245", TRUTH_UNKNOWN,
       TRUTH_YES},
      {"mean > 5 || zeros > size / 2", TRUTH_UNKNOWN, TRUTH_NO},
      {"mean > 5 || (zeros > 1 && step == 0)", TRUTH_NO, TRUTH_NO},
      {"zeros > 1 || phase == forward", TRUTH_YES, TRUTH_YES},
  };
  struct statistics statistics = statistics_of(DTYPE_F32, numbers, ARRAY_LENGTH(numbers));
  struct filter_subject without = traced(), with = traced();
  with.statistics = &statistics;
  for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
    if (test(cases[i].source, &without) != cases[i].from_trace ||
        test(cases[i].source, &with) != cases[i].from_values)
      fail_msg("%s", cases[i].source);
}

static void a_bound_proves_only_one_way(void **state) {
  (void)state;
  struct filter_subject subject = traced();
  subject.knowledge = KNOWN_BOUND;
  subject.classes = 0;
  assert_int_equal(test("absmax > 5", &subject), TRUTH_NO);
  assert_int_equal(test("absmax > 3", &subject), TRUTH_UNKNOWN);
  subject.knowledge = KNOWN_NOTHING;
  assert_int_equal(test("has_nan", &subject), TRUTH_UNKNOWN);
  subject.dtype = DTYPE_I64;
  assert_int_equal(test("has_nan || absmax > 3", &subject), TRUTH_NO);
}

static void any_text_is_a_filter_or_an_error_within_it(void **state) {
  (void)state;
  static const char *const pieces[] = {
      "(",        ")",    "!",  " && ",    "||", "absmax", " > ",  "1e4",  "op",
      "~",        "\"",   "\\", "[",       "]",  "shape",  "==",   "-",    "has_nan",
      "step in ", "a{2,", "}",  "plugin(", ",",  "*",      "'a+'", "\xff", "[:alpha:]"};
  struct filter_subject subject = traced();
  uint64_t random = 1, valid = 0;
  for (int trial = 0; trial < 30000; trial++) {
    char source[256];
    struct text text = TEXT_OVER(source);
    for (int piece = trial % 9; piece >= 0; piece--) {
      random = random * 6364136223846793005U + 1442695040888963407U;
      text_add(&text, pieces[(random >> 33) % ARRAY_LENGTH(pieces)]);
    }
    struct syntax_error error = {0};
    struct filter *filter =
        filter_parse(source, (struct filter_context){.only_checks = true}, &error);
    if (filter)
      valid += filter_test(filter, &subject) <= TRUTH_UNKNOWN;
    else if (error.at < source || error.at > source + text.length || !error.message[0])
      fail_msg("%s", source);
    filter_free(filter);
  }
  assert_true(valid > 100);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(the_trace_settles_what_it_can_and_values_the_rest),
      cmocka_unit_test(a_bound_proves_only_one_way),
      cmocka_unit_test(any_text_is_a_filter_or_an_error_within_it),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
