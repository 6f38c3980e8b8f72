#include "report/debug/arrays/maths.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#define MAX_ELEMENTS 100000000
#define MAX_ARENA_BYTES ((uint64_t)4 << 30)
#define MAX_MULTIPLICATIONS 2e9

enum result { GIVES_FLOAT, GIVES_BOOL, GIVES_INTEGER, GIVES_LIKE_INPUT };

static bool make(struct maths_context context, enum dtype dtype, const int64_t *shape,
                 uint32_t rank, struct array *array) {
  struct dense dense = {dtype, rank, {0}, NULL};
  memcpy(dense.shape, shape, rank * sizeof *shape);
  if (shape_elements(shape, rank) > MAX_ELEMENTS || context.arena->bytes > MAX_ARENA_BYTES) {
    syntax_fail(context.error, context.at,
                "the result is too large: the limits are 100 million elements, and 4 GiB "
                "in all; take a slice, or save the tensor with pt -w");
    return false;
  }
  dense.data = arena_adopt(context.arena, allocate(dense_bytes(&dense)), dense_bytes(&dense));
  *array = array_of_dense(&dense);
  return true;
}

static void put(const struct array *array, const int64_t *index, double number) {
  void *to = (void *)array_address(array, index);
  if (array->dtype == DTYPE_BOOL)
    *(bool *)to = number != 0;
  else if (array->dtype == DTYPE_I64)
    *(int64_t *)to = fabs(number) < 0x1p63 ? (int64_t)number : INT64_MIN;
  else
    *(double *)to = number;
}

bool maths_numbers(struct maths_context context, enum dtype dtype, const double *numbers,
                   int64_t count, bool is_scalar, struct array *result) {
  if (!make(context, dtype, &count, !is_scalar, result))
    return false;
  for (int64_t i = 0; i < count; i++)
    put(result, &i, numbers[i]);
  return true;
}

static enum dtype result_type(enum result result, const struct array *inputs, size_t count) {
  for (size_t i = 0; i < count && result == GIVES_LIKE_INPUT; i++)
    result = dtype_info(inputs[i].dtype)->parts ? GIVES_FLOAT : result;
  return result == GIVES_FLOAT ? DTYPE_F64 : result == GIVES_BOOL ? DTYPE_BOOL : DTYPE_I64;
}

static bool refuse_shapes(struct maths_context context, const char *verb, const struct array *a,
                          const struct array *b) {
  char buffer[400];
  struct text text = TEXT_OVER(buffer);
  text_add_list(&text, a->shape, a->rank);
  text_add(&text, " and ");
  text_add_list(&text, b->shape, b->rank);
  return syntax_fail(context.error, context.at, "cannot %s the shapes %s", verb, buffer);
}

/* ---- Element by element ---- */

#define ELEMENTWISE(X)                                                                             \
  X(abs, 1, LIKE_INPUT, fabs(x[0]))                                                                \
  X(negative, 1, LIKE_INPUT, -x[0])                                                                \
  X(square, 1, LIKE_INPUT, x[0] * x[0])                                                            \
  X(sign, 1, LIKE_INPUT, isnan(x[0]) ? NAN : (x[0] > 0) - (x[0] < 0))                              \
  X(sqrt, 1, FLOAT, sqrt(x[0]))                                                                    \
  X(exp, 1, FLOAT, exp(x[0]))                                                                      \
  X(log, 1, FLOAT, log(x[0]))                                                                      \
  X(log2, 1, FLOAT, log2(x[0]))                                                                    \
  X(log10, 1, FLOAT, log10(x[0]))                                                                  \
  X(log1p, 1, FLOAT, log1p(x[0]))                                                                  \
  X(tanh, 1, FLOAT, tanh(x[0]))                                                                    \
  X(floor, 1, FLOAT, floor(x[0]))                                                                  \
  X(isnan, 1, BOOL, isnan(x[0]))                                                                   \
  X(isinf, 1, BOOL, isinf(x[0]))                                                                   \
  X(isfinite, 1, BOOL, isfinite(x[0]))                                                             \
  X(logical_not, 1, BOOL, x[0] == 0)                                                               \
  X(add, 2, LIKE_INPUT, x[0] + x[1])                                                               \
  X(subtract, 2, LIKE_INPUT, x[0] - x[1])                                                          \
  X(multiply, 2, LIKE_INPUT, x[0] * x[1])                                                          \
  X(divide, 2, FLOAT, x[0] / x[1])                                                                 \
  X(power, 2, FLOAT, pow(x[0], x[1]))                                                              \
  X(maximum, 2, LIKE_INPUT, isnan(x[0]) || x[0] > x[1] ? x[0] : x[1])                              \
  X(minimum, 2, LIKE_INPUT, isnan(x[0]) || x[0] < x[1] ? x[0] : x[1])                              \
  X(less, 2, BOOL, x[0] < x[1])                                                                    \
  X(less_equal, 2, BOOL, x[0] <= x[1])                                                             \
  X(greater, 2, BOOL, x[0] > x[1])                                                                 \
  X(greater_equal, 2, BOOL, x[0] >= x[1])                                                          \
  X(equal, 2, BOOL, x[0] == x[1])                                                                  \
  X(not_equal, 2, BOOL, x[0] != x[1])                                                              \
  X(logical_and, 2, BOOL, x[0] != 0 && x[1] != 0)                                                  \
  X(logical_or, 2, BOOL, x[0] != 0 || x[1] != 0)                                                   \
  X(where, 3, LIKE_INPUT, x[0] != 0 ? x[1] : x[2])                                                 \
  X(clip, 3, LIKE_INPUT, x[0]<x[1] ? x[1] : x[0]> x[2] ? x[2] : x[0])

#define DEFINE_ELEMENTWISE(name, arity, result, formula)                                           \
  static double element_##name(const double *x) {                                                  \
    return formula;                                                                                \
  }
ELEMENTWISE(DEFINE_ELEMENTWISE)

struct function {
  const char *name;
  size_t arity;
  enum result result;
  double (*element)(const double *operands);
  double (*reduce)(const double *numbers, uint64_t count);
  bool (*other)(struct maths_context context, const struct array *arguments, struct array *result);
  bool skips_nan;
};

static bool widen_shape(struct array *wide, const struct array *other) {
  while (wide->rank < other->rank) {
    memmove(wide->shape + 1, wide->shape, wide->rank++ * sizeof *wide->shape);
    wide->shape[0] = 1;
  }
  for (uint32_t back = 1; back <= other->rank; back++) {
    int64_t *length = &wide->shape[wide->rank - back], wanted = other->shape[other->rank - back];
    if (*length != wanted && *length != 1 && wanted != 1)
      return false;
    *length = wanted == 1 ? *length : wanted;
  }
  return true;
}

static struct array broadcast(const struct array *array, const struct array *wide) {
  struct array out = {array->dtype, wide->rank, .data = array->data};
  for (uint32_t back = 1; back <= array->rank; back++)
    if (array->shape[array->rank - back] != 1)
      out.strides[wide->rank - back] = array->strides[array->rank - back];
  return out;
}

static bool map(struct maths_context context, const struct function *function,
                const struct array *arguments, struct array *result) {
  struct array wide = arguments[0], views[MATHS_MAX_ARGUMENTS] = {0};
  for (size_t i = 1; i < function->arity; i++)
    if (!widen_shape(&wide, &arguments[i]))
      return refuse_shapes(context, "broadcast", &arguments[i - 1], &arguments[i]);
  for (size_t i = 0; i < function->arity; i++)
    views[i] = broadcast(&arguments[i], &wide);
  if (!make(context, result_type(function->result, arguments, function->arity), wide.shape,
            wide.rank, result))
    return false;
  ARRAY_EACH (index, result) {
    double operands[MATHS_MAX_ARGUMENTS] = {0};
    for (size_t i = 0; i < function->arity; i++)
      operands[i] = array_at(&views[i], index);
    put(result, index, function->element(operands));
  }
  return true;
}

/* ---- Reductions ---- */

static double sum(const double *numbers, uint64_t count) {
  long double total = 0;
  for (uint64_t i = 0; i < count; i++)
    total += numbers[i];
  return (double)total;
}

static double mean(const double *numbers, uint64_t count) {
  return sum(numbers, count) / (double)count;
}

static double squares_about(const double *numbers, uint64_t count, double centre) {
  double total = 0;
  for (uint64_t i = 0; i < count; i++)
    total += (numbers[i] - centre) * (numbers[i] - centre);
  return total;
}

static double variance(const double *numbers, uint64_t count) {
  return squares_about(numbers, count, mean(numbers, count)) / (double)count;
}

static double deviation(const double *numbers, uint64_t count) {
  return sqrt(variance(numbers, count));
}

static double norm(const double *numbers, uint64_t count) {
  return sqrt(squares_about(numbers, count, 0));
}

/* As in NumPy, the first NaN wins. */
static uint64_t find_extreme(const double *numbers, uint64_t count, double sign) {
  uint64_t best = 0;
  for (uint64_t i = 1; i < count && !isnan(numbers[best]); i++)
    best = isnan(numbers[i]) || sign * numbers[i] > sign * numbers[best] ? i : best;
  return best;
}

static double argmax(const double *numbers, uint64_t count) {
  return (double)find_extreme(numbers, count, 1);
}

static double argmin(const double *numbers, uint64_t count) {
  return (double)find_extreme(numbers, count, -1);
}

static double largest(const double *numbers, uint64_t count) {
  return count ? numbers[find_extreme(numbers, count, 1)] : NAN;
}

static double least(const double *numbers, uint64_t count) {
  return count ? numbers[find_extreme(numbers, count, -1)] : NAN;
}

static double count_nonzero(const double *numbers, uint64_t count) {
  uint64_t found = 0;
  for (uint64_t i = 0; i < count; i++)
    found += numbers[i] != 0;
  return (double)found;
}

static double all(const double *numbers, uint64_t count) {
  return count_nonzero(numbers, count) == (double)count;
}

static bool reduce(struct maths_context context, const struct function *function,
                   const struct maths_call *call, struct array *result) {
  struct array input = call->arguments[0], lane = input, outer = input, buffer;
  int64_t axis = call->axis + (call->axis < 0 ? input.rank : 0);
  if (call->has_axis && (axis < 0 || axis >= input.rank))
    return syntax_fail(context.error, context.at, "axis %" PRId64 " is outside a tensor of rank %u",
                       call->axis, input.rank);
  for (uint32_t i = 0; i < input.rank; i++)
    (!call->has_axis || i == axis ? outer.shape : lane.shape)[i] = 1;
  if (!make(context, DTYPE_F64, lane.shape, lane.rank, &buffer) ||
      !make(context, result_type(function->result, &input, 1), outer.shape, outer.rank, result))
    return false;
  ARRAY_EACH (index, &outer) {
    double *numbers = (double *)buffer.data;
    uint64_t count = 0;
    lane.data = array_address(&input, index);
    ARRAY_EACH (inner, &lane) {
      numbers[count] = array_at(&lane, inner);
      count += !function->skips_nan || !isnan(numbers[count]);
    }
    put(result, index, function->reduce(numbers, count));
  }
  result->rank = call->keeps_dims ? input.rank : call->has_axis ? input.rank - 1 : 0;
  for (int64_t i = axis; !call->keeps_dims && i < result->rank; i++) {
    result->shape[i] = result->shape[i + 1];
    result->strides[i] = result->strides[i + 1];
  }
  return true;
}

/* ---- The rest ---- */

static bool transpose(struct maths_context context, const struct array *input,
                      struct array *result) {
  (void)context;
  *result = *input;
  for (uint32_t axis = 0; axis < input->rank; axis++) {
    result->shape[axis] = input->shape[input->rank - 1 - axis];
    result->strides[axis] = input->strides[input->rank - 1 - axis];
  }
  return true;
}

static bool flatten(struct maths_context context, const struct array *input, struct array *result) {
  struct dense dense = array_to_dense(context.arena, input);
  dense.shape[0] = (int64_t)array_size(input);
  dense.rank = 1;
  *result = array_of_dense(&dense);
  return true;
}

static bool shape(struct maths_context context, const struct array *input, struct array *result) {
  double lengths[MAX_RANK];
  for (uint32_t axis = 0; axis < input->rank; axis++)
    lengths[axis] = (double)input->shape[axis];
  return maths_numbers(context, DTYPE_I64, lengths, input->rank, false, result);
}

static bool size(struct maths_context context, const struct array *input, struct array *result) {
  return maths_numbers(context, DTYPE_I64, &(double){(double)array_size(input)}, 1, true, result);
}

static bool argwhere(struct maths_context context, const struct array *input,
                     struct array *result) {
  int64_t lengths[2] = {0, input->rank}, row = 0;
  ARRAY_EACH (index, input) {
    lengths[0] += array_at(input, index) != 0;
  }
  if (!make(context, DTYPE_I64, lengths, 2, result))
    return false;
  ARRAY_EACH (index, input) {
    if (array_at(input, index) != 0)
      memcpy((char *)result->data + row++ * result->strides[0], index, result->strides[0]);
  }
  return true;
}

static bool matmul(struct maths_context context, const struct array *inputs, struct array *result) {
  struct array a = inputs[0], b = inputs[1];
  if (!a.rank || !b.rank || b.rank > 2 || a.shape[a.rank - 1] != b.shape[0])
    return refuse_shapes(context, "multiply", &a, &b);
  int64_t inner = b.shape[0], a_stride = a.strides[a.rank - 1];
  struct array rows = a;
  rows.shape[a.rank - 1] = b.rank == 2 ? b.shape[1] : 1;
  rows.strides[a.rank - 1] = 0;
  if ((double)array_size(&rows) * (double)inner > MAX_MULTIPLICATIONS)
    return syntax_fail(context.error, context.at, "this product would take too long; take a slice");
  if (!make(context, DTYPE_F64, rows.shape, rows.rank, result))
    return false;
  ARRAY_EACH (index, &rows) {
    const char *row = array_address(&rows, index);
    const char *column = b.data + (b.rank == 2 ? index[a.rank - 1] * b.strides[1] : 0);
    double total = 0;
    for (int64_t k = 0; k < inner; k++)
      total +=
          dtype_read(a.dtype, row + k * a_stride) * dtype_read(b.dtype, column + k * b.strides[0]);
    put(result, index, total);
  }
  result->rank -= b.rank == 1;
  return true;
}

#define LIST_ELEMENTWISE(name, arity, result, formula)                                             \
  {#name, arity, GIVES_##result, .element = element_##name},

static const struct function functions[] = {
    {"sum", 1, GIVES_LIKE_INPUT, .reduce = sum},
    {"mean", 1, .reduce = mean},
    {"var", 1, .reduce = variance},
    {"std", 1, .reduce = deviation},
    {"norm", 1, .reduce = norm},
    {"max", 1, GIVES_LIKE_INPUT, .reduce = largest},
    {"min", 1, GIVES_LIKE_INPUT, .reduce = least},
    {"nansum", 1, GIVES_LIKE_INPUT, .reduce = sum, .skips_nan = true},
    {"nanmean", 1, .reduce = mean, .skips_nan = true},
    {"nanmax", 1, .reduce = largest, .skips_nan = true},
    {"nanmin", 1, .reduce = least, .skips_nan = true},
    {"argmax", 1, GIVES_INTEGER, .reduce = argmax},
    {"argmin", 1, GIVES_INTEGER, .reduce = argmin},
    {"count_nonzero", 1, GIVES_INTEGER, .reduce = count_nonzero},
    {"any", 1, GIVES_BOOL, .reduce = count_nonzero},
    {"all", 1, GIVES_BOOL, .reduce = all},
    {"transpose", 1, .other = transpose},
    {"flatten", 1, .other = flatten},
    {"shape", 1, .other = shape},
    {"size", 1, .other = size},
    {"argwhere", 1, .other = argwhere},
    {"matmul", 2, .other = matmul},
    {"dot", 2, .other = matmul},
    ELEMENTWISE(LIST_ELEMENTWISE)};

const char *maths_function_name(size_t index) {
  return index < ARRAY_LENGTH(functions) ? functions[index].name : NULL;
}

static bool call_function(struct maths_context context, const struct function *function,
                          struct maths_call call, struct array *result) {
  static const int64_t first[MAX_RANK];
  if (function->reduce && call.count == 2 && !call.has_axis && !call.arguments[1].rank &&
      fabs(array_at(&call.arguments[1], first)) <= MAX_RANK) {
    call.axis = (int64_t)array_at(&call.arguments[1], first);
    call.has_axis = true;
    call.count = 1;
  }
  if (call.count != function->arity)
    return syntax_fail(context.error, context.at, "%s takes %zu argument%s, not %zu", call.name,
                       function->arity, function->arity == 1 ? "" : "s", call.count);
  if (!function->reduce && (call.has_axis || call.keeps_dims))
    return syntax_fail(context.error, context.at, "%s takes no axis", call.name);
  return function->reduce    ? reduce(context, function, &call, result)
         : function->element ? map(context, function, call.arguments, result)
                             : function->other(context, call.arguments, result);
}

bool maths_apply(struct maths_context context, const struct maths_call *call,
                 struct array *result) {
  struct suggestion suggestion = {.typed = call->name};
  for (size_t i = 0; i < ARRAY_LENGTH(functions); i++) {
    if (!strcmp(functions[i].name, call->name))
      return call_function(context, &functions[i], *call, result);
    suggestion_consider(&suggestion, functions[i].name);
  }
  if (suggestion.best)
    return syntax_fail(context.error, context.at, "unknown function '%s'; did you mean %s?",
                       call->name, suggestion.best);
  return syntax_fail(context.error, context.at, "unknown function '%s'; `help eval` lists them",
                     call->name);
}
