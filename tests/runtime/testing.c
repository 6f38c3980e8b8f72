#include "tests/runtime/testing.h"

#include "examples/support/cli.h"
#include "tests/runtime/observer.h"

#include <stdlib.h>
#include <string.h>

static tfc_tensor *parameters[32];
static size_t parameter_count;
static uint64_t blocks_before;

/* TEST_DEVICE=cuda runs the tests on that backend. */
__attribute__((constructor)) static void choose_device(void) {
  use_named_device(getenv("TEST_DEVICE"));
}

int begin_checked(void **state) {
  (void)state;
  tfc_error_clear();
  blocks_before = tfc_memory_stat(TFC_MEMORY_LIVE_BLOCKS);
  tfc_pool_begin();
  return 0;
}

int end_checked(void **state) {
  (void)state;
  tfc_pool_end();
  while (parameter_count > 0)
    tfc_release(parameters[--parameter_count]);
  assert_string_equal(tfc_error_message(), "");
  assert_string_equal(contract_breach(), "");
  assert_int_equal(tfc_memory_stat(TFC_MEMORY_LIVE_BLOCKS), blocks_before);
  return 0;
}

tfc_tensor *test_parameter(const char *name, tfc_tensor *initial) {
  assert_true(parameter_count < COUNT_OF(parameters));
  return parameters[parameter_count++] = tfc_parameter(name, initial);
}

float *values_of(tfc_tensor *x) {
  size_t count = tfc_element_count(x);
  float *values = must_allocate(count, sizeof *values);
  if (tfc_read(tfc_cast(x, TFC_FLOAT32), values, count * sizeof *values) != TFC_OK)
    fail_msg("%s", tfc_error_message());
  return values;
}

bool is_close(double actual, double expected, double tolerance) {
  if (!isfinite(expected))
    return isnan(expected) ? isnan(actual) : actual == expected;
  return fabs(actual - expected) <= tolerance * fmax(1, fabs(expected));
}

void assert_values(const tfc_site *site, tfc_tensor *x, const double *expected, size_t count) {
  float *actual = values_of(x);
  assert_int_equal(tfc_element_count(x), count);
  for (size_t i = 0; i < count; i++)
    if (!is_close(actual[i], expected[i], 1e-6))
      fail_msg("%s:%d: element %zu is %.9g, not %.9g", site->file, site->line, i, actual[i],
               expected[i]);
  free(actual);
}

void assert_error(tfc_status status, const char *text) {
  if (tfc_error_status() != status || !strstr(tfc_error_message(), text))
    fail_msg("expected status %d and '%s', but got %d and '%s'", status, text, tfc_error_status(),
             tfc_error_message());
  tfc_error_clear();
}
