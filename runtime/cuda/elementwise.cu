/* Kernels in which each thread makes elements on its own. */
#include "runtime/core/random.h"
#include "runtime/cuda/threads.cuh"

template <class Element>
INLINED Element input_at(const kernel_arguments &job, int input, int64_t i) {
  if (!job.inputs[input])
    return 0;
  int64_t offset = job.rank ? 0 : i;
#pragma unroll 1
  for (int axis = job.rank - 1; axis >= 0; i /= job.shape[axis--])
    offset += i % job.shape[axis] * job.strides[input][axis];
  return ((const Element *)job.inputs[input])[offset];
}

#define TYPED_KERNEL(name, a_type, b_type, expression)                                             \
  KERNEL(name) {                                                                                   \
    [[maybe_unused]] const float s = (float)job.scalars[0], t = (float)job.scalars[1];             \
    EACH_ITEM (i) {                                                                                \
      [[maybe_unused]] const a_type a = input_at<a_type>(job, 0, i);                               \
      [[maybe_unused]] const b_type b = input_at<b_type>(job, 1, i);                               \
      [[maybe_unused]] const float c = input_at<float>(job, 2, i);                                 \
      FLOATS_OUT(0)[i] = (expression);                                                             \
    }                                                                                              \
  }
#define FORMULA_KERNEL(name, expression) TYPED_KERNEL(name, float, float, expression)

ALL_FORMULAS(FORMULA_KERNEL)
TYPED_KERNEL(where, int32_t, float, pick(a, b, c))
TYPED_KERNEL(masked_fill, float, int32_t, pick(b, s, a))
FORMULA_KERNEL(assign, b)
FORMULA_KERNEL(fill, s)
FORMULA_KERNEL(dropout, dropout_factor(job.attributes.random_key, i, s) * a)
FORMULA_KERNEL(dropout_backward, dropout_factor(job.attributes.random_key, i, s) * a)
FORMULA_KERNEL(uniform,
               random_uniform(job.attributes.random_key, i, job.scalars[0], job.scalars[1]))
FORMULA_KERNEL(normal, random_normal(job.attributes.random_key, i, job.scalars[0], job.scalars[1]))

#define COMPARISON(name, relation)                                                                 \
  KERNEL(name) {                                                                                   \
    EACH_ITEM (i)                                                                                  \
      ((int32_t *)job.outputs[0])[i] =                                                             \
          job.input_dtype == TFC_INT32                                                             \
              ? input_at<int32_t>(job, 0, i) relation input_at<int32_t>(job, 1, i)                 \
              : input_at<float>(job, 0, i) relation input_at<float>(job, 1, i);                    \
  }

COMPARISON(equal, ==)
COMPARISON(less, <)
COMPARISON(greater, >)

KERNEL(arange) {
  EACH_ITEM (i)
    ((int32_t *)job.outputs[0])[i] = (int32_t)i;
}

INLINED bool is_half(tfc_dtype dtype) {
  return dtype == TFC_FLOAT16 || dtype == TFC_BFLOAT16;
}

KERNEL(copy) {
  EACH_ITEM (i)
    if (is_half(job.output_dtype))
      ((uint16_t *)job.outputs[0])[i] = input_at<uint16_t>(job, 0, i);
    else
      ((uint32_t *)job.outputs[0])[i] = input_at<uint32_t>(job, 0, i);
}

KERNEL(cast) {
  tfc_dtype from = job.input_dtype, to = job.output_dtype;
  EACH_ITEM (i) {
    float value = from == TFC_FLOAT32   ? input_at<float>(job, 0, i)
                  : from == TFC_INT32   ? (float)input_at<int32_t>(job, 0, i)
                  : from == TFC_FLOAT16 ? float_of_float16(input_at<uint16_t>(job, 0, i))
                                        : float_of_bfloat16(input_at<uint16_t>(job, 0, i));
    if (is_half(to))
      ((uint16_t *)job.outputs[0])[i] =
          to == TFC_FLOAT16 ? float16_of_float(value) : bfloat16_of_float(value);
    else if (to == TFC_INT32)
      ((int32_t *)job.outputs[0])[i] = int32_of_float(value);
    else
      FLOATS_OUT(0)[i] = value;
  }
}

KERNEL(concat) {
  int64_t first = job.extra.concat_sizes[0], second = job.extra.concat_sizes[1];
  EACH_ITEM (i) {
    int64_t outer = i / (first + second), place = i % (first + second);
    const void *source = place < first ? job.inputs[0] : job.inputs[1];
    int64_t from = place < first ? outer * first + place : outer * second + place - first;
    if (is_half(job.output_dtype))
      ((uint16_t *)job.outputs[0])[i] = ((const uint16_t *)source)[from];
    else
      ((uint32_t *)job.outputs[0])[i] = ((const uint32_t *)source)[from];
  }
}

KERNEL(slice_backward) {
  auto slice = job.attributes.slice;
  axis_span span = slice.span;
  EACH_ITEM (i) {
    int64_t outer = i / span.inner / span.size,
            past_start = i / span.inner % span.size - slice.start;
    int64_t row = past_start / slice.step;
    bool was_taken = past_start >= 0 && past_start % slice.step == 0 && row < slice.count;
    int64_t from = (outer * slice.count + row) * span.inner + i % span.inner;
    FLOATS_OUT(0)[i] = was_taken ? FLOATS_IN(0)[from] : 0;
  }
}

KERNEL(one_hot) {
  int64_t classes = job.extra.index_count;
  EACH_ITEM (i) {
    int32_t index = INDICES_IN(0)[i / classes];
    FLOATS_OUT(0)[i] = index_is_valid(job, index, i / classes, classes) && index == i % classes;
  }
}

KERNEL(embedding) {
  axis_span rows = job.attributes.span;
  EACH_ITEM (i) {
    int32_t index = INDICES_IN(1)[i / rows.size];
    bool is_valid = index_is_valid(job, index, i / rows.size, rows.outer);
    FLOATS_OUT(0)[i] = is_valid ? FLOATS_IN(0)[index * rows.size + i % rows.size] : 0;
  }
}

/* An item is one share of one column. The output starts as zeros. */
KERNEL(embedding_backward) {
  axis_span rows = job.attributes.span;
  EACH_ITEM (item) {
    int64_t column = item % rows.size, share = item / rows.size;
    for (int64_t i = 0; i < job.extra.index_count; i++) {
      int32_t index = INDICES_IN(1)[i];
      if (index >= 0 && index < rows.outer && index % EMBEDDING_SHARES == share)
        FLOATS_OUT(0)[index * rows.size + column] += FLOATS_IN(0)[i * rows.size + column];
    }
  }
}

KERNEL(sgd_update) {
  EACH_ITEM (i)
    apply_sgd(job.extra.sgd, FLOATS_IN(1)[i], FLOATS_OUT(0) + i,
              job.outputs[1] ? FLOATS_OUT(1) + i : nullptr);
}

KERNEL(adamw_update) {
  EACH_ITEM (i)
    apply_adamw(job.extra.adamw, FLOATS_IN(1)[i], FLOATS_OUT(0) + i, FLOATS_OUT(1) + i,
                FLOATS_OUT(2) + i);
}
