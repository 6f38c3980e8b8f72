/* What every test of the runtime needs. */
#ifndef TESTS_RUNTIME_TESTING_H
#define TESTS_RUNTIME_TESTING_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <tfc.h>

#include <cmocka.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

#define TEST(name) static void name(void **state __attribute__((unused)))
/* Runs a test in a pool, and fails it if it leaves an error or a live tensor behind. */
#define CHECKED(name) cmocka_unit_test_setup_teardown(name, begin_checked, end_checked)
int begin_checked(void **state);
int end_checked(void **state);

#define FLOATS(...)                                                                                \
  tfc_import((float[]){__VA_ARGS__}, TFC_FLOAT32, TFC_SHAPE(COUNT_OF(((float[]){__VA_ARGS__}))))
#define INTEGERS(...)                                                                              \
  tfc_import((int32_t[]){__VA_ARGS__}, TFC_INT32, TFC_SHAPE(COUNT_OF(((int32_t[]){__VA_ARGS__}))))

/* A parameter that lives until the test ends. */
tfc_tensor *test_parameter(const char *name, tfc_tensor *initial);

/* The elements, of any dtype. The caller frees them. */
float *values_of(tfc_tensor *x);

/* The tolerance is relative, or absolute below 1. A NaN or Inf matches only its like. */
bool is_close(double actual, double expected, double tolerance);

#define ASSERT_VALUES(x, ...)                                                                      \
  assert_values(TFC_HERE, x, (double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__})))
void assert_values(const tfc_site *site, tfc_tensor *x, const double *expected, size_t count);

/* Checks the thread's error, and clears it. */
void assert_error(tfc_status status, const char *text);

#endif
