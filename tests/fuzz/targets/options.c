/* Each line is an entry of the environment. */
#include "common/settings/options.h"

#include "common/base/kinds.h"
#include "common/settings/launch.h"
#include "tests/fuzz/harness.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static struct options options;
  char *text = fuzz_text(data, size), *rest = text, *entries[32] = {0}, complaints[2048];
  for (size_t i = 0; i + 1 < ARRAY_LENGTH(entries); i++)
    entries[i] = strsep(&rest, "\n");
  struct text said = TEXT_OVER(complaints);
  options_parse(&options, entries, &said);
  if (options.max_size < OPTION_MIN_MAX_SIZE || options.steps.first > options.steps.last ||
      strpbrk(complaints, "\033\r"))
    abort();
  launch_identify(&(struct launch){0}, &options, text);
  free(text);
  return 0;
}
