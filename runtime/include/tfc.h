/* libtfc: a small training library with tensors, autograd and optimizers. Link with -ltfc.
 *
 * This fits y = 2x:
 *
 *   const float xs[] = {1, 2, 3}, ys[] = {2, 4, 6};
 *   tfc_pool_begin();
 *   tfc_tensor *w = tfc_parameter("w", tfc_zeros(TFC_SHAPE(1)));
 *   tfc_pool_end();
 *   tfc_optimizer *sgd = tfc_sgd(&w, 1, 0.05, 0.5, 0);
 *
 *   for (int step = 0; step < 100 && tfc_error_status() == TFC_OK; step++) {
 *     tfc_pool_begin();
 *     tfc_tensor *x = tfc_import(xs, TFC_FLOAT32, TFC_SHAPE(3));
 *     tfc_tensor *y = tfc_import(ys, TFC_FLOAT32, TFC_SHAPE(3));
 *     tfc_tensor *error = tfc_sub(tfc_mul(w, x), y);
 *     tfc_backward(tfc_mean(tfc_mul(error, error), TFC_ALL_AXES));
 *     tfc_optimizer_step(sgd);
 *     tfc_pool_end();
 *     tfc_mark_step();
 *   }
 *   if (tfc_error_status() == TFC_OK)
 *     printf("w = %.3f\n", tfc_item(w));
 *   else
 *     fprintf(stderr, "%s\n", tfc_error_message());
 *   tfc_optimizer_free(sgd);
 *   tfc_release(w);
 *
 * Calling. Write tfc_NAME(...) for each function declared here as tfc_NAME_at(site, ...): the
 * macro supplies your file and line. Axes may be negative, counting from the last. Arithmetic is
 * in float32 by IEEE rules: NaN and Inf are values, never errors.
 *
 * Lifetimes. Each function that returns a tensor returns a new one with one reference, which is
 * yours, and only borrows its arguments. Give the reference up with tfc_release(), or let a pool
 * do so. A tensor keeps alive whatever it needs: the storage that it views, and its graph.
 *
 * Errors. Nothing aborts. A failed call returns NULL or a status, and a call that is given NULL
 * fails too, so a whole step can be checked once. Each thread keeps its first error until
 * tfc_error_clear(); calls with good arguments keep working meanwhile.
 *
 * Threads. Any number of threads may run ops, also on the same input tensors. A graph, a
 * parameter's gradient, an optimizer and a generator are for one thread at a time, and a parameter
 * must not be read while it is updated. Pools, scopes, errors, the gradient switch and the device
 * are per thread. A process may fork at any time, and the child may use whatever no other thread
 * was changing. */
#ifndef TFC_H
#define TFC_H

#include "tfc_types.h"

#include <stdbool.h>
#include <stddef.h>

typedef struct tfc_tensor tfc_tensor;
typedef struct tfc_optimizer tfc_optimizer;
typedef struct tfc_rng tfc_rng;

/* Make one with TFC_SHAPE(2, 3), or TFC_SCALAR for rank 0. */
typedef struct tfc_shape {
  int32_t rank;
  int64_t dims[TFC_MAX_RANK];
} tfc_shape;

typedef struct tfc_site {
  const char *file;
  int line;
} tfc_site;

/* TFC_HERE lives on the caller's stack, which keeps `return tfc_log(x);` from becoming a tail call
 * that would hide the caller from a debugger. */
#ifdef __cplusplus
extern "C++" {
inline const tfc_site *tfc_site_address(tfc_site &&site) {
  return &site;
}
template <typename... Dims> inline tfc_shape tfc_make_shape(Dims... dims) {
  return tfc_shape{sizeof...(dims), {static_cast<int64_t>(dims)...}};
}
}
#define TFC_HERE tfc_site_address(tfc_site{__FILE__, __LINE__})
#define TFC_SHAPE(...) tfc_make_shape(__VA_ARGS__)
#define TFC_SCALAR tfc_make_shape()
extern "C" {
#else
#define TFC_HERE (&(tfc_site){__FILE__, __LINE__})
#define TFC_SHAPE(...)                                                                             \
  ((tfc_shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})
#define TFC_SCALAR ((tfc_shape){0, {0}})
#endif

/* ---- Errors ---- */

TFC_API tfc_status tfc_error_status(void);
/* Such as "train.c:12: tfc_add: shapes [2, 3] and [4] do not broadcast", or "" with no error.
 * Valid until this thread clears the error. */
TFC_API const char *tfc_error_message(void);
TFC_API void tfc_error_clear(void);

/* ---- Lifetimes. NULL is accepted everywhere. ---- */

/* Adds a reference, and returns `x`. */
TFC_API tfc_tensor *tfc_retain(tfc_tensor *x);
TFC_API void tfc_release(tfc_tensor *x);

/* Pools nest. Ending one calls tfc_release() once on each tensor that this thread made in it and
 * that you still hold, parameters excepted. So retain a tensor to keep it for longer or to give it
 * to another thread, and release it to free it sooner. End a thread's pools before it exits. */
TFC_API void tfc_pool_begin(void);
TFC_API void tfc_pool_end(void);
/* Ends the pool but returns `result`, as if it had been made just after. */
TFC_API tfc_tensor *tfc_pool_return(tfc_tensor *result);

/* ---- Making tensors ---- */

/* Copies densely packed, row-major elements. */
TFC_API tfc_tensor *tfc_import_at(const tfc_site *site, const void *data, tfc_dtype dtype,
                                  tfc_shape shape);
/* Its elements are whatever the memory held. */
TFC_API tfc_tensor *tfc_empty_at(const tfc_site *site, tfc_dtype dtype, tfc_shape shape);
TFC_API tfc_tensor *tfc_full_at(const tfc_site *site, tfc_shape shape, double value);
TFC_API tfc_tensor *tfc_zeros_at(const tfc_site *site, tfc_shape shape);
/* The int32 values 0 to count - 1. */
TFC_API tfc_tensor *tfc_arange_at(const tfc_site *site, int64_t count);
/* Adds a last axis of `classes` floats to int32 `indices`. */
TFC_API tfc_tensor *tfc_one_hot_at(const tfc_site *site, tfc_tensor *indices, int64_t classes);
/* A densely packed copy. */
TFC_API tfc_tensor *tfc_copy_at(const tfc_site *site, tfc_tensor *x);
/* float16 and bfloat16 are for storage: cast to float32 to compute. Floats round to nearest even
 * and overflow to Inf; to int32 they truncate and saturate, and NaN gives 0. Gradients are always
 * float32, and pass unchanged through a cast between floats. */
TFC_API tfc_tensor *tfc_cast_at(const tfc_site *site, tfc_tensor *x, tfc_dtype dtype);
#define tfc_import(...) tfc_import_at(TFC_HERE, __VA_ARGS__)
#define tfc_empty(...) tfc_empty_at(TFC_HERE, __VA_ARGS__)
#define tfc_full(...) tfc_full_at(TFC_HERE, __VA_ARGS__)
#define tfc_zeros(...) tfc_zeros_at(TFC_HERE, __VA_ARGS__)
#define tfc_arange(...) tfc_arange_at(TFC_HERE, __VA_ARGS__)
#define tfc_one_hot(...) tfc_one_hot_at(TFC_HERE, __VA_ARGS__)
#define tfc_copy(...) tfc_copy_at(TFC_HERE, __VA_ARGS__)
#define tfc_cast(...) tfc_cast_at(TFC_HERE, __VA_ARGS__)

/* ---- Random numbers ---- */

TFC_API tfc_rng *tfc_rng_new_at(const tfc_site *site, uint64_t seed);
TFC_API void tfc_rng_free(tfc_rng *rng);
/* 64 random bits for the program's own use, such as shuffling. */
TFC_API uint64_t tfc_rng_next(tfc_rng *rng);
/* A generator seeded with this value continues as `rng` would. */
TFC_API uint64_t tfc_rng_state(const tfc_rng *rng);
TFC_API tfc_tensor *tfc_uniform_at(const tfc_site *site, tfc_rng *rng, tfc_shape shape, double low,
                                   double high);
TFC_API tfc_tensor *tfc_normal_at(const tfc_site *site, tfc_rng *rng, tfc_shape shape, double mean,
                                  double deviation);
/* Multiplies a share `rate` of the elements by 0, and the others by 1 / (1 - rate). */
TFC_API tfc_tensor *tfc_dropout_at(const tfc_site *site, tfc_rng *rng, tfc_tensor *x, double rate);
#define tfc_rng_new(...) tfc_rng_new_at(TFC_HERE, __VA_ARGS__)
#define tfc_uniform(...) tfc_uniform_at(TFC_HERE, __VA_ARGS__)
#define tfc_normal(...) tfc_normal_at(TFC_HERE, __VA_ARGS__)
#define tfc_dropout(...) tfc_dropout_at(TFC_HERE, __VA_ARGS__)

/* ---- Looking at tensors. The first six describe NULL as an empty float32 tensor. ---- */

TFC_API tfc_shape tfc_shape_of(const tfc_tensor *x);
/* 0 if there is no such axis. */
TFC_API int64_t tfc_dim(const tfc_tensor *x, int axis);
TFC_API int64_t tfc_element_count(const tfc_tensor *x);
TFC_API tfc_dtype tfc_dtype_of(const tfc_tensor *x);
TFC_API tfc_device tfc_device_of(const tfc_tensor *x);
/* NULL if it has none. */
TFC_API const char *tfc_name_of(const tfc_tensor *x);
/* Copies the elements out in row-major order. `bytes` must be their exact size. */
TFC_API tfc_status tfc_read_at(const tfc_site *site, tfc_tensor *x, void *buffer, size_t bytes);
/* The value of a tensor of one element, of any dtype. NaN on failure. */
TFC_API double tfc_item_at(const tfc_site *site, tfc_tensor *x);
#define tfc_read(...) tfc_read_at(TFC_HERE, __VA_ARGS__)
#define tfc_item(...) tfc_item_at(TFC_HERE, __VA_ARGS__)

/* ---- Views, of any dtype. They share storage, so they see updates of a parameter. ---- */

/* One dimension may be -1. Copies if `x` is not densely packed. */
TFC_API tfc_tensor *tfc_reshape_at(const tfc_site *site, tfc_tensor *x, tfc_shape shape);
/* Inserts a dimension of 1, which becomes `axis` of the result. */
TFC_API tfc_tensor *tfc_unsqueeze_at(const tfc_site *site, tfc_tensor *x, int axis);
TFC_API tfc_tensor *tfc_transpose_at(const tfc_site *site, tfc_tensor *x, int axis_a, int axis_b);
/* Axis i of the result is axis order[i] of `x`. */
TFC_API tfc_tensor *tfc_permute_at(const tfc_site *site, tfc_tensor *x, const int *order,
                                   int count);
/* Elements start, start + step, ... before `stop`. Negative bounds count from the end. */
TFC_API tfc_tensor *tfc_slice_at(const tfc_site *site, tfc_tensor *x, int axis, int64_t start,
                                 int64_t stop, int64_t step);
TFC_API tfc_tensor *tfc_expand_at(const tfc_site *site, tfc_tensor *x, tfc_shape shape);
/* No gradient flows back through the result. */
TFC_API tfc_tensor *tfc_detach_at(const tfc_site *site, tfc_tensor *x);
/* Joins two tensors into a new one, which is not a view. */
TFC_API tfc_tensor *tfc_concat_at(const tfc_site *site, tfc_tensor *a, tfc_tensor *b, int axis);
#define tfc_reshape(...) tfc_reshape_at(TFC_HERE, __VA_ARGS__)
#define tfc_unsqueeze(...) tfc_unsqueeze_at(TFC_HERE, __VA_ARGS__)
#define tfc_transpose(...) tfc_transpose_at(TFC_HERE, __VA_ARGS__)
#define tfc_permute(...) tfc_permute_at(TFC_HERE, __VA_ARGS__)
#define tfc_slice(...) tfc_slice_at(TFC_HERE, __VA_ARGS__)
#define tfc_expand(...) tfc_expand_at(TFC_HERE, __VA_ARGS__)
#define tfc_detach(...) tfc_detach_at(TFC_HERE, __VA_ARGS__)
#define tfc_concat(...) tfc_concat_at(TFC_HERE, __VA_ARGS__)

/* ---- Elementwise maths. Operands broadcast as in NumPy. A NaN operand gives NaN, in relu,
 * maximum, minimum and clamp too. ---- */

TFC_API tfc_tensor *tfc_neg_at(const tfc_site *site, tfc_tensor *x);
TFC_API tfc_tensor *tfc_abs_at(const tfc_site *site, tfc_tensor *x);
TFC_API tfc_tensor *tfc_exp_at(const tfc_site *site, tfc_tensor *x);
TFC_API tfc_tensor *tfc_log_at(const tfc_site *site, tfc_tensor *x);
TFC_API tfc_tensor *tfc_log1p_at(const tfc_site *site, tfc_tensor *x);
TFC_API tfc_tensor *tfc_sqrt_at(const tfc_site *site, tfc_tensor *x);
TFC_API tfc_tensor *tfc_rsqrt_at(const tfc_site *site, tfc_tensor *x);
TFC_API tfc_tensor *tfc_reciprocal_at(const tfc_site *site, tfc_tensor *x);
TFC_API tfc_tensor *tfc_tanh_at(const tfc_site *site, tfc_tensor *x);
TFC_API tfc_tensor *tfc_sigmoid_at(const tfc_site *site, tfc_tensor *x);
TFC_API tfc_tensor *tfc_relu_at(const tfc_site *site, tfc_tensor *x);
/* The tanh approximation. */
TFC_API tfc_tensor *tfc_gelu_at(const tfc_site *site, tfc_tensor *x);
#define tfc_neg(...) tfc_neg_at(TFC_HERE, __VA_ARGS__)
#define tfc_abs(...) tfc_abs_at(TFC_HERE, __VA_ARGS__)
#define tfc_exp(...) tfc_exp_at(TFC_HERE, __VA_ARGS__)
#define tfc_log(...) tfc_log_at(TFC_HERE, __VA_ARGS__)
#define tfc_log1p(...) tfc_log1p_at(TFC_HERE, __VA_ARGS__)
#define tfc_sqrt(...) tfc_sqrt_at(TFC_HERE, __VA_ARGS__)
#define tfc_rsqrt(...) tfc_rsqrt_at(TFC_HERE, __VA_ARGS__)
#define tfc_reciprocal(...) tfc_reciprocal_at(TFC_HERE, __VA_ARGS__)
#define tfc_tanh(...) tfc_tanh_at(TFC_HERE, __VA_ARGS__)
#define tfc_sigmoid(...) tfc_sigmoid_at(TFC_HERE, __VA_ARGS__)
#define tfc_relu(...) tfc_relu_at(TFC_HERE, __VA_ARGS__)
#define tfc_gelu(...) tfc_gelu_at(TFC_HERE, __VA_ARGS__)

TFC_API tfc_tensor *tfc_add_at(const tfc_site *site, tfc_tensor *a, tfc_tensor *b);
TFC_API tfc_tensor *tfc_sub_at(const tfc_site *site, tfc_tensor *a, tfc_tensor *b);
TFC_API tfc_tensor *tfc_mul_at(const tfc_site *site, tfc_tensor *a, tfc_tensor *b);
TFC_API tfc_tensor *tfc_div_at(const tfc_site *site, tfc_tensor *a, tfc_tensor *b);
TFC_API tfc_tensor *tfc_pow_at(const tfc_site *site, tfc_tensor *a, tfc_tensor *b);
TFC_API tfc_tensor *tfc_maximum_at(const tfc_site *site, tfc_tensor *a, tfc_tensor *b);
TFC_API tfc_tensor *tfc_minimum_at(const tfc_site *site, tfc_tensor *a, tfc_tensor *b);
#define tfc_add(...) tfc_add_at(TFC_HERE, __VA_ARGS__)
#define tfc_sub(...) tfc_sub_at(TFC_HERE, __VA_ARGS__)
#define tfc_mul(...) tfc_mul_at(TFC_HERE, __VA_ARGS__)
#define tfc_div(...) tfc_div_at(TFC_HERE, __VA_ARGS__)
#define tfc_pow(...) tfc_pow_at(TFC_HERE, __VA_ARGS__)
#define tfc_maximum(...) tfc_maximum_at(TFC_HERE, __VA_ARGS__)
#define tfc_minimum(...) tfc_minimum_at(TFC_HERE, __VA_ARGS__)

TFC_API tfc_tensor *tfc_add_scalar_at(const tfc_site *site, tfc_tensor *a, double b);
TFC_API tfc_tensor *tfc_sub_scalar_at(const tfc_site *site, tfc_tensor *a, double b);
TFC_API tfc_tensor *tfc_mul_scalar_at(const tfc_site *site, tfc_tensor *a, double b);
TFC_API tfc_tensor *tfc_div_scalar_at(const tfc_site *site, tfc_tensor *a, double b);
TFC_API tfc_tensor *tfc_pow_scalar_at(const tfc_site *site, tfc_tensor *a, double b);
#define tfc_add_scalar(...) tfc_add_scalar_at(TFC_HERE, __VA_ARGS__)
#define tfc_sub_scalar(...) tfc_sub_scalar_at(TFC_HERE, __VA_ARGS__)
#define tfc_mul_scalar(...) tfc_mul_scalar_at(TFC_HERE, __VA_ARGS__)
#define tfc_div_scalar(...) tfc_div_scalar_at(TFC_HERE, __VA_ARGS__)
#define tfc_pow_scalar(...) tfc_pow_scalar_at(TFC_HERE, __VA_ARGS__)

/* Both operands are float32, or both int32. The result is a mask: int32 0 or 1. */
TFC_API tfc_tensor *tfc_equal_at(const tfc_site *site, tfc_tensor *a, tfc_tensor *b);
TFC_API tfc_tensor *tfc_less_at(const tfc_site *site, tfc_tensor *a, tfc_tensor *b);
TFC_API tfc_tensor *tfc_greater_at(const tfc_site *site, tfc_tensor *a, tfc_tensor *b);
#define tfc_equal(...) tfc_equal_at(TFC_HERE, __VA_ARGS__)
#define tfc_less(...) tfc_less_at(TFC_HERE, __VA_ARGS__)
#define tfc_greater(...) tfc_greater_at(TFC_HERE, __VA_ARGS__)

TFC_API tfc_tensor *tfc_clamp_at(const tfc_site *site, tfc_tensor *x, double low, double high);
/* `a` where the int32 mask is not 0, and `b` elsewhere. */
TFC_API tfc_tensor *tfc_where_at(const tfc_site *site, tfc_tensor *mask, tfc_tensor *a,
                                 tfc_tensor *b);
/* `value`, often -INFINITY, where the int32 mask is not 0, and `x` elsewhere. */
TFC_API tfc_tensor *tfc_masked_fill_at(const tfc_site *site, tfc_tensor *x, tfc_tensor *mask,
                                       double value);
#define tfc_clamp(...) tfc_clamp_at(TFC_HERE, __VA_ARGS__)
#define tfc_where(...) tfc_where_at(TFC_HERE, __VA_ARGS__)
#define tfc_masked_fill(...) tfc_masked_fill_at(TFC_HERE, __VA_ARGS__)

/* ---- Reductions. They drop `axis`; tfc_unsqueeze() puts it back. ---- */

#define TFC_ALL_AXES INT32_MIN

TFC_API tfc_tensor *tfc_sum_at(const tfc_site *site, tfc_tensor *x, int axis);
TFC_API tfc_tensor *tfc_mean_at(const tfc_site *site, tfc_tensor *x, int axis);
/* NaN counts as the greatest value. Of equal values, the first gets the index and the gradient. */
TFC_API tfc_tensor *tfc_max_at(const tfc_site *site, tfc_tensor *x, int axis);
TFC_API tfc_tensor *tfc_argmax_at(const tfc_site *site, tfc_tensor *x, int axis);
#define tfc_sum(...) tfc_sum_at(TFC_HERE, __VA_ARGS__)
#define tfc_mean(...) tfc_mean_at(TFC_HERE, __VA_ARGS__)
#define tfc_max(...) tfc_max_at(TFC_HERE, __VA_ARGS__)
#define tfc_argmax(...) tfc_argmax_at(TFC_HERE, __VA_ARGS__)

/* ---- Layers and losses ---- */

/* [..., m, k] times [..., k, n]. The leading axes broadcast. */
TFC_API tfc_tensor *tfc_matmul_at(const tfc_site *site, tfc_tensor *a, tfc_tensor *b);
/* x [batch, height, width, in], weight [rows, columns, in, out] and bias [out]; pass zeros for no
 * bias. `padding` zeros surround the image. */
TFC_API tfc_tensor *tfc_conv2d_at(const tfc_site *site, tfc_tensor *x, tfc_tensor *weight,
                                  tfc_tensor *bias, int stride, int padding);
/* x [batch, height, width, channels], in square windows. Those that do not fit are left out. */
TFC_API tfc_tensor *tfc_max_pool2d_at(const tfc_site *site, tfc_tensor *x, int size, int stride);
TFC_API tfc_tensor *tfc_avg_pool2d_at(const tfc_site *site, tfc_tensor *x, int size, int stride);
/* A row that is all -Inf gives NaN. */
TFC_API tfc_tensor *tfc_softmax_at(const tfc_site *site, tfc_tensor *x, int axis);
TFC_API tfc_tensor *tfc_log_softmax_at(const tfc_site *site, tfc_tensor *x, int axis);
/* Normalises the last axis, whose size `gain` and `bias` have. */
TFC_API tfc_tensor *tfc_layer_norm_at(const tfc_site *site, tfc_tensor *x, tfc_tensor *gain,
                                      tfc_tensor *bias, double epsilon);
/* Rows of table [count, width], picked by int32 indices [...], as [..., width]. */
TFC_API tfc_tensor *tfc_embedding_at(const tfc_site *site, tfc_tensor *table, tfc_tensor *indices);
/* The mean loss of logits [..., classes] against int32 labels [...]. */
TFC_API tfc_tensor *tfc_cross_entropy_at(const tfc_site *site, tfc_tensor *logits,
                                         tfc_tensor *labels);
#define tfc_matmul(...) tfc_matmul_at(TFC_HERE, __VA_ARGS__)
#define tfc_conv2d(...) tfc_conv2d_at(TFC_HERE, __VA_ARGS__)
#define tfc_max_pool2d(...) tfc_max_pool2d_at(TFC_HERE, __VA_ARGS__)
#define tfc_avg_pool2d(...) tfc_avg_pool2d_at(TFC_HERE, __VA_ARGS__)
#define tfc_softmax(...) tfc_softmax_at(TFC_HERE, __VA_ARGS__)
#define tfc_log_softmax(...) tfc_log_softmax_at(TFC_HERE, __VA_ARGS__)
#define tfc_layer_norm(...) tfc_layer_norm_at(TFC_HERE, __VA_ARGS__)
#define tfc_embedding(...) tfc_embedding_at(TFC_HERE, __VA_ARGS__)
#define tfc_cross_entropy(...) tfc_cross_entropy_at(TFC_HERE, __VA_ARGS__)

/* ---- Parameters and gradients ---- */

/* A named copy of float32 `initial` that collects a gradient. Parameters are the only tensors
 * whose values change. No pool holds one: release it yourself. */
TFC_API tfc_tensor *tfc_parameter_at(const tfc_site *site, const char *name, tfc_tensor *initial);
/* Overwrites a parameter with `value`, which broadcasts. This is not differentiated. */
TFC_API tfc_status tfc_assign_at(const tfc_site *site, tfc_tensor *parameter, tfc_tensor *value);
/* Adds the gradient of `loss`, which has one element, to each parameter that it depends on, and
 * frees the graph. Fails if one of them was updated since it was used. After a failure, some
 * gradients may be incomplete: clear them. */
TFC_API tfc_status tfc_backward_at(const tfc_site *site, tfc_tensor *loss);
/* A parameter's gradient so far, or zeros. */
TFC_API tfc_tensor *tfc_grad_at(const tfc_site *site, tfc_tensor *parameter);
TFC_API void tfc_clear_grad(tfc_tensor *parameter);
/* While off, as for evaluation, this thread's ops build no graph. Returns the old setting. */
TFC_API bool tfc_enable_grad(bool enabled);
/* Scales the gradients so that their joint L2 norm is at most `limit`, and returns the norm that
 * they had. One NaN makes them all NaN. */
TFC_API tfc_tensor *tfc_clip_grad_norm_at(const tfc_site *site, tfc_tensor *const *parameters,
                                          size_t count, double limit);
/* Clamps each element of the gradients to [-limit, limit]. */
TFC_API tfc_status tfc_clip_grad_value_at(const tfc_site *site, tfc_tensor *const *parameters,
                                          size_t count, double limit);
#define tfc_parameter(...) tfc_parameter_at(TFC_HERE, __VA_ARGS__)
#define tfc_assign(...) tfc_assign_at(TFC_HERE, __VA_ARGS__)
#define tfc_backward(...) tfc_backward_at(TFC_HERE, __VA_ARGS__)
#define tfc_grad(...) tfc_grad_at(TFC_HERE, __VA_ARGS__)
#define tfc_clip_grad_norm(...) tfc_clip_grad_norm_at(TFC_HERE, __VA_ARGS__)
#define tfc_clip_grad_value(...) tfc_clip_grad_value_at(TFC_HERE, __VA_ARGS__)

/* ---- Optimizers, with PyTorch's formulas. They keep their parameters alive. ---- */

TFC_API tfc_optimizer *tfc_sgd_at(const tfc_site *site, tfc_tensor *const *parameters, size_t count,
                                  double rate, double momentum, double weight_decay);
TFC_API tfc_optimizer *tfc_adamw_at(const tfc_site *site, tfc_tensor *const *parameters,
                                    size_t count, double rate, double beta1, double beta2,
                                    double epsilon, double weight_decay);
/* Updates each parameter that has a gradient, and clears that gradient. */
TFC_API tfc_status tfc_optimizer_step_at(const tfc_site *site, tfc_optimizer *optimizer);
TFC_API tfc_status tfc_optimizer_set_rate_at(const tfc_site *site, tfc_optimizer *optimizer,
                                             double rate);
TFC_API void tfc_optimizer_free(tfc_optimizer *optimizer);
#define tfc_sgd(...) tfc_sgd_at(TFC_HERE, __VA_ARGS__)
#define tfc_adamw(...) tfc_adamw_at(TFC_HERE, __VA_ARGS__)
#define tfc_optimizer_step(...) tfc_optimizer_step_at(TFC_HERE, __VA_ARGS__)
#define tfc_optimizer_set_rate(...) tfc_optimizer_set_rate_at(TFC_HERE, __VA_ARGS__)

/* ---- Labels for debuggers and profilers. They change no result. ---- */

/* Names `x` and its later views, and returns `x` itself. Each distinct tensor name and scope path
 * is kept until the process ends, so do not put a step number in one. */
TFC_API tfc_tensor *tfc_named(tfc_tensor *x, const char *name);
/* Name scopes say where in the model an op is. They nest, as "encoder/attention", up to 64 deep,
 * and the gradients of an op have its scope. */
TFC_API void tfc_scope_begin(const char *name);
TFC_API void tfc_scope_end(void);
/* Trace scopes are spans of time on this thread, such as "input" or "backward". They nest. */
TFC_API void tfc_trace_begin(const char *name);
TFC_API void tfc_trace_end(void);
/* Call at the end of each training step. */
TFC_API void tfc_mark_step(void);

/* ---- Devices and memory ----
 *
 * On a GPU an op is queued on a stream of the calling thread and returns at once; only reading
 * values waits. Tensors may pass between threads as on the CPU. An index that is out of range is
 * found when its op runs, so it fails a later call of the thread, at the latest its next read from
 * that device; the message names the op's own line. A child forked after CUDA has started can use
 * only the CPU. */

/* 0 if the build, the driver or the hardware is lacking; tfc_use_device() says which. */
TFC_API int tfc_device_count(tfc_device_type type);
/* Picks where this thread makes new tensors, and whose memory the functions below concern. It
 * starts as the CPU. An op runs where its inputs are, which must be one device. */
TFC_API tfc_status tfc_use_device_at(const tfc_site *site, tfc_device device);
/* A densely packed copy on `device`. Its gradient goes back to the device of `x`. */
TFC_API tfc_tensor *tfc_to_device_at(const tfc_site *site, tfc_tensor *x, tfc_device device);
/* Waits for the ops that this thread has queued on its device. */
TFC_API tfc_status tfc_synchronize_at(const tfc_site *site);
#define tfc_use_device(...) tfc_use_device_at(TFC_HERE, __VA_ARGS__)
#define tfc_to_device(...) tfc_to_device_at(TFC_HERE, __VA_ARGS__)
#define tfc_synchronize() tfc_synchronize_at(TFC_HERE)

/* Freed memory is cached for reuse. Sizes are rounded up, to 64 bytes or by at most a quarter. */
typedef enum tfc_memory_statistic {
  TFC_MEMORY_LIVE_BYTES,
  TFC_MEMORY_PEAK_BYTES, /* the most that were ever live */
  TFC_MEMORY_CACHED_BYTES,
  TFC_MEMORY_LIVE_BLOCKS,
  TFC_MEMORY_ALLOCATIONS,
  TFC_MEMORY_CACHE_HITS, /* allocations that the cache served */
} tfc_memory_statistic;

TFC_API uint64_t tfc_memory_stat(tfc_memory_statistic statistic);
/* Caps live plus cached bytes; 0 removes the cap. Past it, ops fail as out of memory. */
TFC_API void tfc_memory_set_limit(uint64_t bytes);
/* Gives the cache back to the system. */
TFC_API void tfc_memory_trim(void);

#ifdef __cplusplus
}
#endif

#include "tfc_toolkit.h"

#endif
