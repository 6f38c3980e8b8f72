#include "hooks/tensorflow/graph/unary_math.h"

#include "hooks/tensorflow/abi/symbols.h"

#include <float.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

/* Below this, float16 rounds to 0. */
#define LEAST_HALF 3e-8

static double (*exponential)(double), (*square_root)(double);

static double negate(double x) {
  return -x;
}

static double square(double x) {
  return x * x;
}

static double reciprocal(double x) {
  return 1 / x;
}

static double reciprocal_root(double x) {
  return 1 / square_root(x);
}

static double sigmoid(double x) {
  return 1 / (1 + exponential(-x));
}

static double relu(double x) {
  return x < 0 ? 0 : x;
}

static double relu6(double x) {
  return x > 6 ? 6 : relu(x);
}

static double elu(double x) {
  return x < 0 ? exponential(x) - 1 : x;
}

static double selu(double x) {
  return elu(x) * (x < 0 ? 1.7580993408473766 : 1.0507009873554805);
}

static struct {
  const char *op, *symbol;
  double (*function)(double);
} functions[] = {
    {"Abs", "fabs", NULL},
    {"Acos", "acos", NULL},
    {"Acosh", "acosh", NULL},
    {"Asin", "asin", NULL},
    {"Asinh", "asinh", NULL},
    {"Atan", "atan", NULL},
    {"Atanh", "atanh", NULL},
    {"Ceil", "ceil", NULL},
    {"Cos", "cos", NULL},
    {"Cosh", "cosh", NULL},
    {"Elu", NULL, elu},
    {"Exp", "exp", NULL},
    {"Expm1", "expm1", NULL},
    {"Floor", "floor", NULL},
    {"Inv", NULL, reciprocal},
    {"Log", "log", NULL},
    {"Log1p", "log1p", NULL},
    {"Neg", NULL, negate},
    {"Reciprocal", NULL, reciprocal},
    {"Relu", NULL, relu},
    {"Relu6", NULL, relu6},
    {"Rint", "rint", NULL},
    {"Round", "rint", NULL},
    {"Rsqrt", NULL, reciprocal_root},
    {"Selu", NULL, selu},
    {"Sigmoid", NULL, sigmoid},
    {"Sin", "sin", NULL},
    {"Sinh", "sinh", NULL},
    {"Sqrt", "sqrt", NULL},
    {"Square", NULL, square},
    {"Tan", "tan", NULL},
    {"Tanh", "tanh", NULL},
};

static void bind_once(void) {
  const struct symbol_binding shared[] = {{"exp", &exponential}, {"sqrt", &square_root}};
  tf_bind_symbols(shared, ARRAY_LENGTH(shared));
  for (size_t i = 0; i < ARRAY_LENGTH(functions); i++)
    if (functions[i].symbol)
      tf_bind_symbols(&(struct symbol_binding){functions[i].symbol, &functions[i].function}, 1);
}

void unary_math_bind(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, bind_once);
}

/* Kernels flush subnormal numbers to 0. */
static double narrowed(double value, enum dtype dtype) {
  if (dtype == DTYPE_F64)
    return value;
  double magnitude = value < 0 ? -value : value;
  if (magnitude > dtype_info(dtype)->largest)
    return value * INFINITY;
  return magnitude < (dtype == DTYPE_F16 ? LEAST_HALF : FLT_MIN) ? 0 : (float)value;
}

bool unary_math_apply(const char *op, enum dtype dtype, double *value) {
  for (size_t i = 0; square_root && i < ARRAY_LENGTH(functions); i++) {
    if (functions[i].function && strcmp(functions[i].op, op) == 0) {
      *value = narrowed(functions[i].function(*value), dtype);
      return true;
    }
  }
  return false;
}
