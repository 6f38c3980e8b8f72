#include "common/filter/filter.h"

#include "tests/fuzz/harness.h"

#include <stdlib.h>

static void test_on_a_tensor(const struct filter *filter) {
  static const struct statistics statistics;
  struct filter_subject subject = {.name = "loss/log",
                                   .op = "aten::log",
                                   .file = "train.py",
                                   .dtype = DTYPE_F32,
                                   .rank = 2,
                                   .shape = (int64_t[]){2, 1},
                                   .knowledge = KNOWN_BOUND,
                                   .absmax = 3};
  filter_test(filter, &subject);
  subject.statistics = &statistics;
  subject.data = (float[]){0, 0};
  subject.data_dtype = DTYPE_F32;
  filter_test(filter, &subject);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *source = fuzz_text(data, size), message[1024];
  struct syntax_error error = {0};
  struct filter *filter =
      filter_parse(source, (struct filter_context){.takes_bare_name = size % 2}, &error);
  if (!filter == !error.at)
    abort();
  if (filter) {
    test_on_a_tensor(filter);
  } else {
    struct text text = TEXT_OVER(message);
    text_add_syntax_error(&text, &error);
  }
  filter_free(filter);
  free(source);
  return 0;
}
