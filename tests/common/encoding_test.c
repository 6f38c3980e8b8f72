#include "common/trace/finding.h"
#include "tests/support/cmocka.h"

#include <stdlib.h>
#include <string.h>

static const char *through(void (*add)(struct text *, const char *), const char *string) {
  static char buffer[256];
  struct text text = TEXT_OVER(buffer);
  add(&text, string);
  return buffer;
}

TEST(outside_text_cannot_reach_the_terminal) {
  assert_string_equal(through(text_add_escaped, "a\033[2J\nb"), "a\\x1b[2J\\x0ab");
  assert_string_equal(through(text_add_escaped, "\xc2\x9b\xff\xc0\x80"),
                      "\\xc2\\x9b\\xff\\xc0\\x80");
  assert_string_equal(through(text_add_escaped, "caf\xc3\xa9 \xf0\x9f\x99\x82"),
                      "caf\xc3\xa9 \xf0\x9f\x99\x82");
  assert_string_equal(through(text_add_escaped, (char[]){'a', '\xe2', '\x80', '\xae', 'b', 0}),
                      "a\\u202eb");
  assert_string_equal(through(text_add_escaped, "cut\xe2\x80"), "cut\\xe2\\x80");
}

TEST(shell_words_are_quoted) {
  assert_string_equal(through(text_add_shell_word, "tfc-runs/a.b"), "tfc-runs/a.b");
  assert_string_equal(through(text_add_shell_word, "it's $(x)"), "'it'\\''s $(x)'");
  assert_string_equal(through(text_add_shell_word, ""), "''");
}

TEST(text_is_cut_at_its_capacity) {
  char buffer[8];
  struct text text = TEXT_OVER(buffer);
  text_add_count(&text, 1280);
  text_addf(&text, "%s", "abcdef");
  text_add(&text, "more");
  assert_string_equal(buffer, "1,280ab");
}

static size_t encode_example(uint8_t *buffer, size_t capacity) {
  static struct finding finding = {
      .number = 1,
      .kind = VALUE_NAN,
      .op = "log",
      .step = UINT64_MAX,
      .reached = SINK_LOSS,
      .stack = {2, {{.file = "a.c", .line = 3, .text = "x"}, {.module = "m", .offset = 9}}},
      .input_count = 1,
      .inputs = {{.facts = {DTYPE_F16, 2, {3, 4}, .has_element = true}}},
      .hop_count = 1,
      .path = {{.op = "mul", .omitted_before = 4}}};
  struct wire wire = wire_writer(buffer, capacity);
  wire_finding(&wire, &finding);
  return wire.failed ? 0 : wire.at - buffer;
}

TEST(a_finding_survives_the_wire_and_any_cut_is_noticed) {
  static struct finding finding;
  uint8_t buffer[512];
  size_t size = encode_example(buffer, sizeof buffer);
  for (size_t cut = 0; cut <= size; cut++) {
    struct wire wire = wire_reader(buffer, cut);
    wire_finding(&wire, &finding);
    /* Version 3 ends before the last ten fields, and version 2 before six more. */
    assert_int_equal(wire.failed, cut < size && cut != size - 10 && cut != size - 16);
  }
  assert_true(finding.step == UINT64_MAX);
  assert_int_equal(finding.inputs[0].facts.shape[1], 4);
  assert_string_equal(finding.path[0].op, "mul");
  assert_int_equal(encode_example(buffer, size - 1), 0);
}

TEST(a_mangled_finding_is_refused_or_safe_to_show) {
  static struct finding finding;
  static char shown[FINDING_MAX_TEXT];
  uint32_t random = 1;
  int accepted = 0;
  for (int trial = 0; trial < 5000; trial++) {
    uint8_t buffer[512];
    size_t size = encode_example(buffer, sizeof buffer);
    for (int i = 0; size && i <= trial % 3; i++, random = random * 1664525 + 1013904223)
      buffer[(random >> 8) % size] = random >> 24;
    struct wire wire = wire_reader(buffer, size);
    wire_finding(&wire, &finding);
    if (wire.failed)
      continue;
    struct text text = TEXT_OVER(shown);
    text_add_finding(&text, &finding, &(struct finding_style){.directory = "", .run_folder = "r"});
    assert_null(strchr(shown, '\033'));
    accepted++;
  }
  assert_in_range(accepted, 100, 4900);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(outside_text_cannot_reach_the_terminal),
      cmocka_unit_test(shell_words_are_quoted),
      cmocka_unit_test(text_is_cut_at_its_capacity),
      cmocka_unit_test(a_finding_survives_the_wire_and_any_cut_is_noticed),
      cmocka_unit_test(a_mangled_finding_is_refused_or_safe_to_show),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
