/* The input is typed at the prompt of a run that has findings and saved tensors. */
#include "report/cli/cli.h"
#include "tests/fuzz/harness.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *typed = fuzz_text(data, size);
  if (fuzz_verb(verb_debug, typed,
                (char *[]){"debug", "tests/trace/fixtures/format-2-watched", NULL}))
    abort();
  free(typed);
  return 0;
}
