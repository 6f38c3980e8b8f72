#include "common/base/kinds.h"
#include "common/settings/options.h"
#include "tests/support/cmocka.h"

#include <stdio.h>
#include <string.h>

static char complaints[1024];

static const struct options *parsed(const char *entry) {
  static struct options options;
  struct text text = TEXT_OVER(complaints);
  options_parse(&options, (char *[]){"HOME=/", (char *)entry, NULL}, &text);
  return &options;
}

static const struct options *accepted(const char *entry) {
  const struct options *options = parsed(entry);
  assert_string_equal(complaints, "");
  return options;
}

TEST(every_default_is_valid) {
  static struct options options;
  for (size_t i = 0; i < option_count; i++)
    assert_true(option_set(&option_table[i], "", &options));
  assert_int_equal(options.max_size, 256000000);
  assert_int_equal(options.check_numerics, CHECK_REPORT);
  assert_true(options.steps.last == UINT64_MAX);
}

TEST(keywords_are_read_as_people_type_them) {
  assert_int_equal(accepted("TFC_CHECK_NUMERICS=1")->check_numerics, CHECK_STOP);
  assert_int_equal(accepted("TFC_CHECK_NUMERICS= Stop\r")->check_numerics, CHECK_STOP);
  assert_int_equal(accepted("TFC_CHECK_NUMERICS=\"STRICT\"\r")->check_numerics, CHECK_STRICT);
  assert_int_equal(accepted("TFC_CHECK_NUMERICS='false'")->check_numerics, CHECK_OFF);
  assert_int_equal(accepted("TFC_CHECK_NUMERICS=")->check_numerics, CHECK_REPORT);
  assert_true(accepted("TFC_SIGNAL_HANDLER=On")->signal_handler);
  assert_int_equal(accepted("TFC_MIN_LOG_LEVEL=error")->min_log_level, 2);
  assert_string_equal(accepted("TFC_DIR=\"my r\xc3\xbcns\"\r")->dir, "my r\xc3\xbcns");
}

TEST(sizes_have_units) {
  assert_int_equal(accepted("TFC_MAX_SIZE=500MB")->max_size, 500000000);
  assert_int_equal(accepted("TFC_MAX_SIZE=1.5 gib")->max_size, 3U << 29);
  assert_int_equal(accepted("TFC_MAX_SIZE=2m")->max_size, 2 << 20);
  assert_int_equal(accepted("TFC_MAX_SIZE=1_000_000")->max_size, 1000000);
  assert_int_equal(accepted("TFC_SAVE_SIZE=0")->save_size, 0);
}

TEST(windows_and_rules_are_read) {
  assert_int_equal(accepted("TFC_STEPS=100 - 120")->steps.last, 120);
  assert_int_equal(accepted("TFC_STEPS=3\xe2\x80\x93"
                            "9")
                       ->steps.last,
                   9);
  assert_int_equal(accepted("TFC_STEPS=7")->steps.last, 7);
  assert_true(accepted("TFC_STEPS=7-")->steps.last == UINT64_MAX);
  const struct vmodules *rules = &accepted("TFC_VMODULE=Dis* = 2, blame=0,")->vmodule;
  assert_int_equal(rules->count, 2);
  assert_string_equal(rules->rules[0].pattern, "dis*");
  assert_int_equal(rules->rules[0].level, 2);
}

TEST(a_bad_value_is_named_and_leaves_the_default) {
  static const char *const entries[] = {"TFC_CHECK_NUMERICS=sometimes",
                                        "TFC_MAX_SIZE=1,5GB",
                                        "TFC_MAX_SIZE=-1",
                                        "TFC_MAX_SIZE=500",
                                        "TFC_MAX_SIZE=5 cows",
                                        "TFC_MAX_SIZE=99999999999999TB",
                                        "TFC_STEPS=9-3",
                                        "TFC_STEPS=1-2-3",
                                        "TFC_STEPS=99999999999999999999999",
                                        "TFC_VMODULE=dispatch",
                                        "TFC_VMODULE==1",
                                        "TFC_MIN_LOG_LEVEL=4"};
  for (size_t i = 0; i < ARRAY_LENGTH(entries); i++) {
    const struct options *options = parsed(entries[i]);
    assert_non_null(strstr(complaints, strchr(entries[i], '=') + 1));
    assert_non_null(strstr(complaints, "expected"));
    assert_int_equal(options->max_size, 256000000);
    assert_int_equal(options->steps.first + options->vmodule.count + options->check_numerics, 0);
  }
}

TEST(an_unknown_name_gets_a_suggestion) {
  parsed("TFC_CHECK_NUMERIC=1");
  assert_non_null(strstr(complaints, "did you mean TFC_CHECK_NUMERICS?"));
  parsed("tfc_scan=all");
  assert_non_null(strstr(complaints, "did you mean TFC_SCAN?"));
  parsed("TFC_ZZZZZZZZZZZZZZ=1");
  assert_non_null(strstr(complaints, "tfc run --help"));
}

TEST(no_value_upsets_a_parser) {
  static const char alphabet[] = "0123456789-=,._ \t'\"kMB*\xe2\x80\x93";
  uint32_t random = 1;
  for (int trial = 0; trial < 20000; trial++) {
    char entry[96];
    int length = snprintf(entry, sizeof entry, "%s=", option_table[trial % option_count].variable);
    for (int i = trial % 13; i > 0; i--, random = random * 1664525 + 1013904223)
      entry[length++] = alphabet[(random >> 16) % (sizeof alphabet - 1)];
    entry[length] = '\0';
    const struct options *options = parsed(entry);
    assert_true(options->steps.first <= options->steps.last);
    assert_true(options->max_size >= OPTION_MIN_MAX_SIZE);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_default_is_valid),
      cmocka_unit_test(keywords_are_read_as_people_type_them),
      cmocka_unit_test(sizes_have_units),
      cmocka_unit_test(windows_and_rules_are_read),
      cmocka_unit_test(a_bad_value_is_named_and_leaves_the_default),
      cmocka_unit_test(an_unknown_name_gets_a_suggestion),
      cmocka_unit_test(no_value_upsets_a_parser),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
