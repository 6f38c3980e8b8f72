/* The header's length is mended if the input starts with '{', so that mutations get past it.
 * Format 2 refuses mutated tensors, so it is the seeds of format 1 that take those to the writers.
 */
#include "report/cli/cli.h"
#include "tests/fuzz/harness.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static char *const formats[] = {"tflite", "savedmodel", "tfjs"};
  const uint8_t *end = size && data[0] == '{' ? memchr(data, '\n', size) : NULL;
  if (end)
    fuzz_append("model", &(uint64_t){end + 1 - data}, sizeof(uint64_t));
  char *path = fuzz_append("model", data, size);
  fuzz_verb(verb_convert, "",
            (char *[]){"convert", path, "--to", formats[size % 3], "-o", fuzz_path("out"),
                       size % 6 ? NULL : "--quantize=int8", NULL});
  fuzz_clear();
  return 0;
}
