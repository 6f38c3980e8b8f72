#include "examples/support/cli.h"
#include "tests/runtime/op_cases.h"
#include "tests/runtime/testing.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define TRIALS 36
#define LARGEST_SIZE 5
#define GRADIENT_SAMPLES 6
#define NUDGE 1e-6
#define VALUE_TOLERANCE 2e-5
#define GRADIENT_TOLERANCE 1e-4

typedef enum memory_layout { PACKED, TRANSPOSED, SPACED, LAYOUT_COUNT } memory_layout;

typedef struct trial {
  const op_case *test;
  int number;
  tfc_rng *rng;
  int64_t sizes[26];
  int input_count;
  array inputs[MAX_CASE_INPUTS];
  tfc_tensor *parameters[MAX_CASE_INPUTS]; /* NULL for integer inputs */
  tfc_shape output;
} trial;

static int64_t below(trial *t, int64_t limit) {
  return (int64_t)(tfc_rng_next(t->rng) % (uint64_t)limit);
}

static int64_t count_of(const tfc_shape *shape) {
  int64_t count = 1;
  for (int axis = 0; axis < shape->rank; axis++)
    count *= shape->dims[axis];
  return count;
}

static tfc_shape parse_shape(const trial *t, const char *text) {
  tfc_shape shape = {0};
  while (*(text += strspn(text, " >?#"))) {
    char *end;
    int64_t size = strtol(text, &end, 10);
    if (end == text)
      size = 1;
    for (; islower((unsigned char)*end); end++)
      size *= t->sizes[*end - 'a'];
    shape.dims[shape.rank++] = size + (*end == '+' ? strtol(end, &end, 10) : 0);
    text = end;
  }
  return shape;
}

static tfc_shape shrink(trial *t, tfc_shape full) {
  tfc_shape shape = {0};
  for (int64_t axis = below(t, 2) * below(t, full.rank + 1); axis < full.rank; axis++)
    shape.dims[shape.rank++] = below(t, 3) ? full.dims[axis] : 1;
  return shape;
}

/* One input, in turn, keeps the full shape. */
static bool is_broadcast(const trial *t, int input) {
  return (t->test->flags & BROADCASTS) && t->number / LAYOUT_COUNT % t->input_count != input;
}

static array random_array(trial *t, tfc_shape shape, char kind) {
  array x = {shape, must_allocate(count_of(&shape), sizeof(double))};
  for (int64_t i = 0; i < count_of(&shape); i++) {
    double unit = (double)below(t, 1 << 20) / (1 << 20);
    x.values[i] = kind == '#'   ? (double)below(t, t->sizes['v' - 'a'])
                  : kind == '?' ? (double)below(t, 2)
                  : kind == '>' ? 0.25 + 2 * unit
                                : 4 * unit - 2;
  }
  return x;
}

static tfc_tensor *tensor_of(const array *x) {
  float *floats = must_allocate(count_of(&x->shape), sizeof *floats);
  for (int64_t i = 0; i < count_of(&x->shape); i++)
    floats[i] = (float)x->values[i];
  tfc_tensor *result = tfc_import(floats, TFC_FLOAT32, x->shape);
  free(floats);
  return result;
}

/* The same values, stored otherwise. The gaps hold NaN, or a wild index. */
static tfc_tensor *laid_out(tfc_tensor *x, memory_layout layout) {
  tfc_shape shape = tfc_shape_of(x);
  if (layout == TRANSPOSED && shape.rank >= 2)
    return tfc_transpose(tfc_copy(tfc_transpose(x, -2, -1)), -2, -1);
  if (layout == PACKED || shape.rank == 0)
    return x;
  tfc_tensor *column = tfc_unsqueeze(x, -1);
  double filler = tfc_dtype_of(x) == TFC_INT32 ? 1e9 : NAN;
  tfc_tensor *gaps = tfc_cast(tfc_full(tfc_shape_of(column), filler), tfc_dtype_of(x));
  int64_t length = shape.dims[shape.rank - 1] *= 2;
  return tfc_slice(tfc_reshape(tfc_concat(gaps, column, -1), shape), -1, length > 0, length, 2);
}

static double defined_element(const trial *t, int64_t position) {
  int64_t index[TFC_MAX_RANK] = {0};
  for (int axis = t->output.rank - 1; axis >= 0; position /= t->output.dims[axis--])
    index[axis] = position % t->output.dims[axis];
  return t->test->define(t->inputs, index);
}

static void check_values(const trial *t, tfc_tensor *result) {
  float *actual = values_of(result);
  tfc_shape shape = tfc_shape_of(result);
  assert_int_equal(shape.rank, t->output.rank);
  assert_memory_equal(shape.dims, t->output.dims, shape.rank * sizeof *shape.dims);
  for (int64_t i = 0; i < count_of(&shape); i++)
    if (!is_close(actual[i], defined_element(t, i), VALUE_TOLERANCE))
      fail_msg("%s, trial %d: element %d is %.9g, not %.9g", t->test->name, t->number, (int)i,
               actual[i], defined_element(t, i));
  free(actual);
}

static double weighted_total(const trial *t, const array *weights) {
  double total = 0;
  for (int64_t i = 0; i < count_of(&t->output); i++)
    total += weights->values[i] * defined_element(t, i);
  return total;
}

static double finite_difference(const trial *t, const array *weights, double *value) {
  double original = *value;
  *value = original + NUDGE;
  double above = weighted_total(t, weights);
  *value = original - NUDGE;
  double below_it = weighted_total(t, weights);
  *value = original;
  return (above - below_it) / (2 * NUDGE);
}

static void check_gradients(trial *t, tfc_tensor *result) {
  array weights = random_array(t, t->output, ' ');
  /* Going through a layout makes the gradient that the op receives strided too. */
  result = laid_out(result, below(t, LAYOUT_COUNT));
  tfc_backward(tfc_sum(tfc_mul(result, tensor_of(&weights)), TFC_ALL_AXES));
  for (int input = 0; input < t->input_count; input++) {
    if (!t->parameters[input])
      continue;
    float *actual = values_of(tfc_grad(t->parameters[input]));
    int64_t count = count_of(&t->inputs[input].shape);
    for (int sample = 0; sample < GRADIENT_SAMPLES && sample < count; sample++) {
      int64_t i = count <= GRADIENT_SAMPLES ? sample : sample ? below(t, count) : count - 1;
      double expected = finite_difference(t, &weights, &t->inputs[input].values[i]);
      if (!is_close(actual[i], expected, GRADIENT_TOLERANCE))
        fail_msg("%s, trial %d: the gradient of input %d at %d is %.9g, not %.9g", t->test->name,
                 t->number, input, (int)i, actual[i], expected);
    }
    free(actual);
  }
  free(weights.values);
}

static tfc_tensor *make_input(trial *t, int input) {
  const char *text = t->test->inputs[input];
  tfc_shape shape = parse_shape(t, text);
  t->inputs[input] = random_array(t, is_broadcast(t, input) ? shrink(t, shape) : shape, *text);
  tfc_tensor *x = tensor_of(&t->inputs[input]);
  if (*text == '#' || *text == '?')
    x = tfc_cast(x, TFC_INT32);
  else
    x = t->parameters[input] = tfc_parameter("input", x);
  return laid_out(x, (t->number + input * (t->number / LAYOUT_COUNT)) % LAYOUT_COUNT);
}

static void run_trial(const op_case *test, int number) {
  trial t = {.test = test, .number = number, .rng = tfc_rng_new(number * 1000 + (test - op_cases))};
  for (size_t letter = 0; letter < COUNT_OF(t.sizes); letter++)
    t.sizes[letter] = 1 + below(&t, LARGEST_SIZE);
  if (number == TRIALS - 1 && !(test->flags & NOT_EMPTY))
    t.sizes[0] = 0;
  while (t.input_count < MAX_CASE_INPUTS && test->inputs[t.input_count])
    t.input_count++;
  t.output = parse_shape(&t, test->output);

  tfc_pool_begin();
  tfc_tensor *inputs[MAX_CASE_INPUTS];
  for (int input = 0; input < t.input_count; input++)
    inputs[input] = make_input(&t, input);
  tfc_tensor *result = test->run(inputs);
  check_values(&t, result);
  if (!(test->flags & NO_GRADIENT))
    check_gradients(&t, result);
  tfc_pool_end();

  for (int input = 0; input < t.input_count; input++) {
    tfc_release(t.parameters[input]);
    free(t.inputs[input].values);
  }
  tfc_rng_free(t.rng);
}

void check_op_case(const op_case *test) {
  for (int number = 0; number < (test->flags & LARGE ? 1 : TRIALS); number++)
    run_trial(test, number);
}
