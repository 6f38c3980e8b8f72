#include "tests/runtime/op_cases.h"

#include "tests/runtime/testing.h"

#include <stdlib.h>

/* Broadcasts, given an index of the rank given. */
static double element(const array *x, const int64_t *index, int rank) {
  int64_t offset = 0;
  for (int axis = 0; axis < x->shape.rank; axis++) {
    int64_t size = x->shape.dims[axis];
    offset = offset * size + (size == 1 ? 0 : index[rank - x->shape.rank + axis]);
  }
  return x->values[offset];
}

#define AT(input, ...)                                                                             \
  element(&x[input], (int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__})))
#define DIM(input, axis) x[input].shape.dims[axis]
#define A element(&x[0], i, 3)
#define B element(&x[1], i, 3)
#define C element(&x[2], i, 3)

#define SUM(k, count, term)                                                                        \
  ({                                                                                               \
    double sum_##k = 0;                                                                            \
    for (int64_t k = 0; (k) < (count); (k)++)                                                      \
      sum_##k += (term);                                                                           \
    sum_##k;                                                                                       \
  })
#define MAX(k, count, term)                                                                        \
  ({                                                                                               \
    double max_##k = -INFINITY;                                                                    \
    for (int64_t k = 0; (k) < (count); (k)++)                                                      \
      max_##k = fmax(max_##k, term);                                                               \
    max_##k;                                                                                       \
  })

static double padded(const array *x, int64_t image, int64_t row, int64_t column, int64_t channel) {
  bool inside = row >= 0 && row < DIM(0, 1) && column >= 0 && column < DIM(0, 2);
  return inside ? AT(0, image, row, column, channel) : 0;
}

static double convolution(const array *x, const int64_t *i, int stride, int padding) {
  double total = AT(2, i[3]);
  for (int64_t row = 0; row < DIM(1, 0); row++)
    for (int64_t column = 0; column < DIM(1, 1); column++)
      total += SUM(k, DIM(1, 2),
                   AT(1, row, column, k, i[3]) * padded(x, i[0], i[1] * stride + row - padding,
                                                        i[2] * stride + column - padding, k));
  return total;
}

static double in_window(const array *x, const int64_t *i, int size, int stride, int64_t k) {
  return AT(0, i[0], i[1] * stride + k / size, i[2] * stride + k % size, i[3]);
}

static double log_probability(const array *x, int64_t a, int64_t b, int64_t c) {
  return AT(0, a, b, c) - log(SUM(k, DIM(0, 2), exp(AT(0, a, b, k))));
}

static double standardised(const array *x, const int64_t *i, double epsilon) {
  double width = (double)DIM(0, 2), mean = SUM(k, DIM(0, 2), AT(0, i[0], i[1], k)) / width;
  double variance = SUM(k, DIM(0, 2), pow(AT(0, i[0], i[1], k) - mean, 2)) / width;
  return (A - mean) / sqrt(variance + epsilon);
}

static double index_of_max(const array *x, const int64_t *i) {
  int64_t best = 0;
  for (int64_t k = 1; k < DIM(0, 1); k++)
    best = AT(0, i[0], k, i[1]) > AT(0, i[0], best, i[1]) ? k : best;
  return (double)best;
}

static tfc_tensor *seeded_dropout(tfc_tensor *x) {
  tfc_rng *rng = tfc_rng_new(7);
  tfc_tensor *result = tfc_dropout(rng, x, 0.25);
  tfc_rng_free(rng);
  return result;
}

/* Which elements are dropped is the library's choice. */
static bool is_kept(const array *x, int64_t position) {
  tfc_pool_begin();
  float *mask = values_of(seeded_dropout(tfc_full(x->shape, 1)));
  tfc_pool_end();
  bool kept = mask[position] != 0;
  free(mask);
  return kept;
}

#define UNARY(CASE, name, input, definition)                                                       \
  CASE(name, tfc_##name(x[0]), definition, {input "a b c"}, "a b c", 0)
#define BINARY(CASE, name, first, second, definition, flags)                                       \
  CASE(name, tfc_##name(x[0], x[1]), definition, {first "a b c", second "a b c"}, "a b c",         \
       BROADCASTS | (flags))
#define SCALAR(CASE, name, input, scalar, definition)                                              \
  CASE(name, tfc_##name(x[0], scalar), definition, {input "a b c"}, "a b c", 0)

/* clang-format off */
#define ALL_CASES(CASE) \
  UNARY(CASE, copy, "", A) \
  CASE(transfer, tfc_to_device(x[0], tfc_device_of(x[0])), A, {"a b c"}, "a b c", 0) \
  UNARY(CASE, neg, "", -A) \
  UNARY(CASE, abs, "", fabs(A)) \
  UNARY(CASE, exp, "", exp(A)) \
  UNARY(CASE, log, ">", log(A)) \
  UNARY(CASE, log1p, ">", log(1 + A)) \
  UNARY(CASE, sqrt, ">", sqrt(A)) \
  UNARY(CASE, rsqrt, ">", pow(A, -0.5)) \
  UNARY(CASE, reciprocal, ">", 1 / A) \
  UNARY(CASE, tanh, "", tanh(A)) \
  UNARY(CASE, sigmoid, "", 1 / (1 + exp(-A))) \
  UNARY(CASE, relu, "", fmax(A, 0)) \
  UNARY(CASE, gelu, "", A / 2 * (1 + tanh(sqrt(2 / M_PI) * (A + 0.044715 * pow(A, 3))))) \
  BINARY(CASE, add, "", "", A + B, 0) \
  BINARY(CASE, sub, "", "", A - B, 0) \
  BINARY(CASE, mul, "", "", (A) * (B), 0) \
  BINARY(CASE, div, "", ">", A / B, 0) \
  BINARY(CASE, pow, ">", "", pow(A, B), 0) \
  BINARY(CASE, maximum, "", "", fmax(A, B), 0) \
  BINARY(CASE, minimum, "", "", fmin(A, B), 0) \
  BINARY(CASE, equal, "#", "#", A == B, NO_GRADIENT) \
  BINARY(CASE, less, "", "", A < B, NO_GRADIENT) \
  BINARY(CASE, greater, "#", "#", A > B, NO_GRADIENT) \
  SCALAR(CASE, add_scalar, "", 1.5, A + 1.5) \
  SCALAR(CASE, sub_scalar, "", 1.5, A - 1.5) \
  SCALAR(CASE, mul_scalar, "", -3, -3 * A) \
  SCALAR(CASE, div_scalar, "", 7, A / 7) \
  SCALAR(CASE, pow_scalar, ">", -1.5, pow(A, -1.5)) \
  CASE(square, tfc_pow_scalar(x[0], 2), pow(A, 2), {"a b c"}, "a b c", 0) \
  CASE(clamp, tfc_clamp(x[0], -1, 0.5), fmin(fmax(A, -1), 0.5), {"a b c"}, "a b c", 0) \
  CASE(where, tfc_where(x[0], x[1], x[2]), A ? B : C, \
       {"?a b c", "a b c", "a b c"}, "a b c", BROADCASTS) \
  CASE(masked_fill, tfc_masked_fill(x[0], x[1], 9), B ? 9 : A, \
       {"a b c", "?a b c"}, "a b c", BROADCASTS) \
  CASE(add_long_rows, tfc_add(x[0], x[1]), A + B, {"2 3 1500", "3 1500"}, "2 3 1500", LARGE) \
  CASE(add_short_rows, tfc_add(x[0], x[1]), A + B, {"9 70 7", "9 1 7"}, "9 70 7", LARGE) \
  CASE(add_columns, tfc_add(x[0], x[1]), A + B, {"9 70 1", "7"}, "9 70 7", LARGE) \
  CASE(shared_input, tfc_mul(tfc_add(x[0], tfc_exp(x[0])), x[0]), (A + exp(A)) * A, \
       {"a b c"}, "a b c", 0) \
  CASE(dropout, seeded_dropout(x[0]), is_kept(x, i[0]) * AT(0, i[0]) / 0.75, {"4a"}, "4a", 0) \
  \
  CASE(full, tfc_full(tfc_shape_of(x[0]), 2.5), 2.5, {"a b"}, "a b", NO_GRADIENT) \
  CASE(arange, tfc_arange(tfc_dim(x[0], 0)), i[0], {"a"}, "a", NO_GRADIENT) \
  CASE(one_hot, tfc_one_hot(x[0], tfc_dim(x[1], 0)), AT(0, i[0], i[1]) == i[2], \
       {"#a b", "v"}, "a b v", NO_GRADIENT) \
  CASE(truncate, tfc_cast(x[0], TFC_INT32), trunc(A), {"a b c"}, "a b c", NO_GRADIENT) \
  CASE(reshape, tfc_reshape(x[0], TFC_SHAPE(-1, tfc_dim(x[0], 2))), \
       AT(0, i[0] / DIM(0, 1), i[0] % DIM(0, 1), i[1]), {"a b c"}, "ab c", 0) \
  CASE(unsqueeze, tfc_unsqueeze(x[0], -2), AT(0, i[0], i[2]), {"a b"}, "a 1 b", 0) \
  CASE(transpose, tfc_transpose(x[0], 0, -1), AT(0, i[2], i[1], i[0]), {"a b c"}, "c b a", 0) \
  CASE(permute, tfc_permute(x[0], (int[]){1, 2, 0}, 3), AT(0, i[2], i[0], i[1]), \
       {"a b c"}, "b c a", 0) \
  CASE(slice, tfc_slice(x[0], 1, 2, -1, 1), AT(0, i[0], i[1] + 2, i[2]), {"a b+3 c"}, "a b c", 0) \
  CASE(slice_step, tfc_slice(x[0], 0, 1, -1, 3), AT(0, 3 * i[0] + 1, i[1]), {"3a+2 b"}, "a b", 0) \
  CASE(expand, tfc_expand(x[0], tfc_shape_of(x[1])), AT(0, i[1], 0, i[3]), \
       {"b 1 d", "#a b c d"}, "a b c d", 0) \
  CASE(detach, tfc_detach(x[0]), A, {"a b c"}, "a b c", NO_GRADIENT) \
  CASE(concat, tfc_concat(x[0], x[1], 1), i[1] < 2 ? A : AT(1, i[0], i[1] - 2, i[2]), \
       {"a 2 c", "a b c"}, "a b+2 c", 0) \
  \
  CASE(sum_all, tfc_sum(x[0], TFC_ALL_AXES), SUM(k, DIM(0, 0), SUM(l, DIM(0, 1), AT(0, k, l))), \
       {"a b"}, "", 0) \
  CASE(sum_first, tfc_sum(x[0], 0), SUM(k, DIM(0, 0), AT(0, k, i[0], i[1])), {"a b c"}, "b c", 0) \
  CASE(sum_wide, tfc_sum(x[0], 0), SUM(k, 3, AT(0, k, i[0])), {"3 1100"}, "1100", LARGE) \
  CASE(sum_last, tfc_sum(x[0], -1), SUM(k, DIM(0, 1), AT(0, i[0], k)), {"a 5b"}, "a", 0) \
  CASE(mean, tfc_mean(x[0], 1), SUM(k, DIM(0, 1), AT(0, i[0], k, i[1])) / DIM(0, 1), \
       {"a b c"}, "a c", 0) \
  CASE(max, tfc_max(x[0], 1), MAX(k, DIM(0, 1), AT(0, i[0], k, i[1])), {"a b c"}, "a c", 0) \
  CASE(max_all, tfc_max(x[0], TFC_ALL_AXES), MAX(k, DIM(0, 0), MAX(l, DIM(0, 1), AT(0, k, l))), \
       {"a b"}, "", NOT_EMPTY) \
  CASE(argmax, tfc_argmax(x[0], 1), index_of_max(x, i), {"a b c"}, "a c", NO_GRADIENT) \
  \
  CASE(matmul, tfc_matmul(x[0], x[1]), SUM(k, DIM(0, 1), AT(0, i[0], k) * AT(1, k, i[1])), \
       {"m a", "a n"}, "m n", 0) \
  CASE(matmul_tall, tfc_matmul(x[0], x[1]), \
       SUM(k, DIM(0, 2), AT(0, i[0], i[1], k) * AT(1, k, i[2])), {"a m k", "k n"}, "a m n", 0) \
  CASE(matmul_batched, tfc_matmul(x[0], x[1]), \
       SUM(k, DIM(0, 3), AT(0, i[0], 0, i[2], k) * AT(1, i[1], k, i[3])), \
       {"a 1 m k", "b k n"}, "a b m n", 0) \
  CASE(conv, tfc_conv2d(x[0], x[1], x[2], 1, 0), convolution(x, i, 1, 0), \
       {"a h+1 w+2 c", "2 3 c f", "f"}, "a h w f", 0) \
  CASE(conv_strided, tfc_conv2d(x[0], x[1], x[2], 2, 1), convolution(x, i, 2, 1), \
       {"2 2h+1 2w 1", "3 3 1 f", "f"}, "2 h+1 w f", 0) \
  CASE(conv_5x5, tfc_conv2d(x[0], x[1], x[2], 1, 2), convolution(x, i, 1, 2), \
       {"1 h w 1", "5 5 1 f", "f"}, "1 h w f", 0) \
  CASE(conv_mostly_padding, tfc_conv2d(x[0], x[1], x[2], 1, 3), convolution(x, i, 1, 3), \
       {"1 h w c", "2 1 c 2", "2"}, "1 h+5 w+6 2", 0) \
  CASE(conv_in_chunks, tfc_conv2d(x[0], x[1], x[2], 1, 1), convolution(x, i, 1, 1), \
       {"3 17 19 8", "3 3 8 1", "1"}, "3 17 19 1", LARGE) \
  CASE(conv_of_16_filters, tfc_conv2d(x[0], x[1], x[2], 1, 1), convolution(x, i, 1, 1), \
       {"2 h w 1", "3 3 1 16", "16"}, "2 h w 16", 0) \
  CASE(conv_of_16_channels, tfc_conv2d(x[0], x[1], x[2], 1, 1), convolution(x, i, 1, 1), \
       {"2 3 4 16", "3 3 16 2", "2"}, "2 3 4 2", LARGE) \
  CASE(max_pool, tfc_max_pool2d(x[0], 2, 2), MAX(k, 4, in_window(x, i, 2, 2, k)), \
       {"a 2h+1 2w 3c"}, "a h w 3c", 0) \
  CASE(max_pool_overlapping, tfc_max_pool2d(x[0], 3, 1), MAX(k, 9, in_window(x, i, 3, 1, k)), \
       {"2 h+2 w+2 3c"}, "2 h w 3c", 0) \
  CASE(avg_pool, tfc_avg_pool2d(x[0], 3, 2), SUM(k, 9, in_window(x, i, 3, 2, k)) / 9, \
       {"a 2h+1 2w+2 3c"}, "a h w 3c", 0) \
  CASE(softmax, tfc_softmax(x[0], -1), exp(log_probability(x, i[0], i[1], i[2])), \
       {"a b 4c"}, "a b 4c", 0) \
  CASE(softmax_first, tfc_softmax(x[0], 0), \
       exp(A) / SUM(k, DIM(0, 0), exp(AT(0, k, i[1], i[2]))), {"a b c"}, "a b c", 0) \
  CASE(log_softmax, tfc_log_softmax(x[0], 2), log_probability(x, i[0], i[1], i[2]), \
       {"a b c"}, "a b c", 0) \
  CASE(log_softmax_long, tfc_log_softmax(x[0], 2), log_probability(x, i[0], i[1], i[2]), \
       {"1 2 300"}, "1 2 300", LARGE) \
  CASE(layer_norm, tfc_layer_norm(x[0], x[1], x[2], 0.01), standardised(x, i, 0.01) * B + C, \
       {"a b 3c", "3c", "3c"}, "a b 3c", 0) \
  CASE(embedding, tfc_embedding(x[0], x[1]), AT(0, (int64_t)AT(1, i[0], i[1]), i[2]), \
       {"v c", "#a b"}, "a b c", 0) \
  CASE(cross_entropy, tfc_cross_entropy(x[0], x[1]), \
       -SUM(k, DIM(0, 0), SUM(l, DIM(0, 1), log_probability(x, k, l, (int64_t)AT(1, k, l)))) / \
       (DIM(0, 0) * DIM(0, 1)), {"a b v", "#a b"}, "", 0)
/* clang-format on */

#define DEFINE_FUNCTIONS(name, use, definition, ...)                                               \
  static tfc_tensor *run_##name(tfc_tensor *const *x) {                                            \
    return use;                                                                                    \
  }                                                                                                \
  static double define_##name(const array *x, const int64_t *i) {                                  \
    (void)x, (void)i;                                                                              \
    return (double)(definition);                                                                   \
  }
ALL_CASES(DEFINE_FUNCTIONS)

#define TABLE_ROW(name, use, definition, ...) {#name, run_##name, define_##name, __VA_ARGS__},
const op_case op_cases[] = {ALL_CASES(TABLE_ROW)};
const size_t op_case_count = COUNT_OF(op_cases);
