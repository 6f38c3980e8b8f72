/* The one table of ops. A row gives an op its id (OP_log), its name and its traits, and obliges
 * each backend to have a kernel for it. */
#ifndef RUNTIME_CORE_OP_TABLE_H
#define RUNTIME_CORE_OP_TABLE_H

#include "tfc_dispatch.h"

#define OPS_WITHOUT_KERNELS(ROW)                                                                   \
  ROW(empty, TFC_OP_UNWRITTEN)                                                                     \
  ROW(reshape, TFC_OP_VIEW)                                                                        \
  ROW(permute, TFC_OP_VIEW)                                                                        \
  ROW(slice, TFC_OP_VIEW)                                                                          \
  ROW(expand, TFC_OP_VIEW)                                                                         \
  ROW(detach, TFC_OP_VIEW)

#define OPS_WITH_KERNELS(ROW)                                                                      \
  ROW(import, TFC_OP_IMPORTS)                                                                      \
  ROW(fill, 0)                                                                                     \
  ROW(arange, 0)                                                                                   \
  ROW(one_hot, 0)                                                                                  \
  ROW(uniform, 0)                                                                                  \
  ROW(normal, 0)                                                                                   \
  ROW(copy, TFC_OP_ELEMENTWISE | TFC_OP_SELECTS)                                                   \
  ROW(transfer, TFC_OP_ELEMENTWISE | TFC_OP_SELECTS)                                               \
  ROW(assign, TFC_OP_ELEMENTWISE)                                                                  \
  ROW(cast, TFC_OP_ELEMENTWISE)                                                                    \
  ROW(concat, TFC_OP_SELECTS)                                                                      \
  ROW(slice_backward, TFC_OP_SELECTS)                                                              \
  ROW(neg, TFC_OP_ELEMENTWISE | TFC_OP_SELECTS)                                                    \
  ROW(abs, TFC_OP_ELEMENTWISE | TFC_OP_SELECTS)                                                    \
  ROW(relu, TFC_OP_ELEMENTWISE | TFC_OP_SELECTS)                                                   \
  ROW(relu_backward, TFC_OP_ELEMENTWISE | TFC_OP_SELECTS)                                          \
  ROW(maximum, TFC_OP_ELEMENTWISE | TFC_OP_SELECTS)                                                \
  ROW(minimum, TFC_OP_ELEMENTWISE | TFC_OP_SELECTS)                                                \
  ROW(where, TFC_OP_ELEMENTWISE | TFC_OP_SELECTS)                                                  \
  ROW(abs_backward, TFC_OP_ELEMENTWISE)                                                            \
  ROW(exp, TFC_OP_ELEMENTWISE)                                                                     \
  ROW(log, TFC_OP_ELEMENTWISE)                                                                     \
  ROW(log1p, TFC_OP_ELEMENTWISE)                                                                   \
  ROW(sqrt, TFC_OP_ELEMENTWISE)                                                                    \
  ROW(rsqrt, TFC_OP_ELEMENTWISE)                                                                   \
  ROW(reciprocal, TFC_OP_ELEMENTWISE)                                                              \
  ROW(tanh, TFC_OP_ELEMENTWISE)                                                                    \
  ROW(tanh_backward, TFC_OP_ELEMENTWISE)                                                           \
  ROW(sigmoid, TFC_OP_ELEMENTWISE)                                                                 \
  ROW(sigmoid_backward, TFC_OP_ELEMENTWISE)                                                        \
  ROW(gelu, TFC_OP_ELEMENTWISE)                                                                    \
  ROW(gelu_backward, TFC_OP_ELEMENTWISE)                                                           \
  ROW(add, TFC_OP_ELEMENTWISE)                                                                     \
  ROW(sub, TFC_OP_ELEMENTWISE)                                                                     \
  ROW(mul, TFC_OP_ELEMENTWISE)                                                                     \
  ROW(div, TFC_OP_ELEMENTWISE)                                                                     \
  ROW(pow, TFC_OP_ELEMENTWISE)                                                                     \
  ROW(pow_backward_base, TFC_OP_ELEMENTWISE)                                                       \
  ROW(pow_backward_exponent, TFC_OP_ELEMENTWISE)                                                   \
  ROW(maximum_backward, TFC_OP_ELEMENTWISE)                                                        \
  ROW(add_scalar, TFC_OP_ELEMENTWISE)                                                              \
  ROW(sub_scalar, TFC_OP_ELEMENTWISE)                                                              \
  ROW(mul_scalar, TFC_OP_ELEMENTWISE)                                                              \
  ROW(div_scalar, TFC_OP_ELEMENTWISE)                                                              \
  ROW(pow_scalar, TFC_OP_ELEMENTWISE)                                                              \
  ROW(pow_scalar_backward, TFC_OP_ELEMENTWISE)                                                     \
  ROW(clamp, TFC_OP_ELEMENTWISE)                                                                   \
  ROW(clamp_backward, TFC_OP_ELEMENTWISE)                                                          \
  ROW(masked_fill, TFC_OP_ELEMENTWISE)                                                             \
  ROW(equal, TFC_OP_ELEMENTWISE)                                                                   \
  ROW(less, TFC_OP_ELEMENTWISE)                                                                    \
  ROW(greater, TFC_OP_ELEMENTWISE)                                                                 \
  ROW(dropout, TFC_OP_ELEMENTWISE)                                                                 \
  ROW(dropout_backward, TFC_OP_ELEMENTWISE)                                                        \
  ROW(sum, 0)                                                                                      \
  ROW(mean, 0)                                                                                     \
  ROW(sum_squares, 0)                                                                              \
  ROW(argmax, 0)                                                                                   \
  ROW(max, TFC_OP_SELECTS)                                                                         \
  ROW(max_backward, TFC_OP_SELECTS)                                                                \
  ROW(matmul, 0)                                                                                   \
  ROW(conv2d, 0)                                                                                   \
  ROW(conv2d_backward_input, 0)                                                                    \
  ROW(conv2d_backward_weight, 0)                                                                   \
  ROW(max_pool2d, TFC_OP_SELECTS)                                                                  \
  ROW(max_pool2d_backward, 0)                                                                      \
  ROW(avg_pool2d, 0)                                                                               \
  ROW(avg_pool2d_backward, 0)                                                                      \
  ROW(softmax, 0)                                                                                  \
  ROW(softmax_backward, 0)                                                                         \
  ROW(log_softmax, 0)                                                                              \
  ROW(log_softmax_backward, 0)                                                                     \
  ROW(layer_norm, 0)                                                                               \
  ROW(layer_norm_backward_input, 0)                                                                \
  ROW(layer_norm_backward_gain, 0)                                                                 \
  ROW(embedding, TFC_OP_SELECTS)                                                                   \
  ROW(embedding_backward, 0)                                                                       \
  ROW(cross_entropy, 0)                                                                            \
  ROW(cross_entropy_backward, 0)                                                                   \
  ROW(sgd_update, TFC_OP_ELEMENTWISE)                                                              \
  ROW(adamw_update, TFC_OP_ELEMENTWISE)

#define ALL_OPS(ROW) OPS_WITHOUT_KERNELS(ROW) OPS_WITH_KERNELS(ROW)

#define OP_ENUMERATOR(name, traits) OP_##name,
typedef enum op_id { ALL_OPS(OP_ENUMERATOR) OP_COUNT } op_id;

extern const tfc_op_info op_table[OP_COUNT];

/* A densely packed tensor seen as [outer, size, inner], around the axis that an op works on. */
typedef struct axis_span {
  int64_t outer, size, inner;
  int axis;
} axis_span;

/* A window that slides over images. */
typedef struct window {
  int64_t rows, columns, stride, padding;
} window;

/* The scalars of adamw_update. sgd_update has the first three, with its momentum as beta1. */
enum update_scalar {
  SCALAR_RATE,
  SCALAR_DECAY,
  SCALAR_BETA1,
  SCALAR_BETA2,
  SCALAR_EPSILON,
  SCALAR_CORRECTION1, /* 1 - beta1^step */
  SCALAR_CORRECTION2,
};

/* What tfc_call.attributes points to. */
typedef union op_attributes {
  const void *source;      /* import */
  uint64_t random_key;     /* uniform, normal, dropout */
  axis_span span;          /* of the first input: reductions, concat, ops on rows */
  struct window window;    /* convolution and pooling */
  int order[TFC_MAX_RANK]; /* permute */
  struct {
    axis_span span; /* of the whole tensor */
    int64_t start, step, count;
  } slice;
} op_attributes;

#endif
