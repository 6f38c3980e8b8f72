/* Stands in for libFuzzer in `make check`: runs a target on each of its kept inputs. */
#include "common/base/system.h"
#include "common/base/text.h"
#include "tests/fuzz/harness.h"
#include "tests/support/cmocka.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

TEST(kept_inputs_do_no_harm) {
  static uint8_t input[1 << 20];
  char pattern[PATH_MAX];
  glob_t found;
  snprintf(pattern, sizeof pattern, "tests/fuzz/inputs/%s/*", program_invocation_short_name);
  assert_int_equal(glob(pattern, 0, NULL, &found), 0);
  for (size_t i = 0; i < found.gl_pathc; i++) {
    print_message("%s\n", found.gl_pathv[i]);
    int fd = open_regular_file(found.gl_pathv[i]);
    ssize_t size = read_all(fd, input, sizeof input);
    close(fd);
    assert_true(size > 0);
    alarm(60);
    LLVMFuzzerTestOneInput(input, size);
  }
  globfree(&found);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(kept_inputs_do_no_harm)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
