#include "examples/support/idx.h"

#include "tests/fuzz/harness.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  idx_array array;
  idx_problem problem = {{0}};
  if (idx_read(fuzz_append("images", data, size), &array, &problem))
    idx_value(&array, array.count - 1);
  else if (!problem.text[0])
    abort();
  free(array.bytes);
  fuzz_clear();
  return 0;
}
