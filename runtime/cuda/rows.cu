/* Kernels in which a block shares a row: reductions, softmax and layer norm. Sums are in double. */
#include "runtime/cuda/threads.cuh"

/* Where the elements that reduce to one result start. They are `span.inner` apart. */
INLINED int64_t first_of(axis_span span, int64_t result) {
  return result / span.inner * span.size * span.inner + result % span.inner;
}

template <class Term> INLINED void reduce(const kernel_arguments &job, double divisor, Term term) {
  axis_span span = job.attributes.span;
  EACH_ROW (result) {
    const float *x = FLOATS_IN(0) + first_of(span, result);
    double total = block_sum(span.size, [=](int64_t i) { return term(x[i * span.inner]); });
    if (threadIdx.x == 0)
      FLOATS_OUT(0)[result] = (float)(total / divisor);
  }
}

KERNEL(sum) {
  reduce(job, 1, [](double x) { return x; });
}

KERNEL(mean) {
  reduce(job, (double)job.attributes.span.size, [](double x) { return x; });
}

KERNEL(sum_squares) {
  reduce(job, 1, [](double x) { return x * x; });
}

/* The first NaN, or else the first of the greatest. */
INLINED int64_t position_of_max(const float *x, axis_span span) {
  auto better = [=](int64_t a, int64_t b) {
    int64_t early = a < b ? a : b, late = a < b ? b : a;
    float held = x[early * span.inner];
    return held != held || x[late * span.inner] <= held ? early : late;
  };
  int64_t best = 0;
  EACH_COLUMN (i, span.size)
    best = better(best, i);
  return across_block(best, better);
}

KERNEL(max) {
  axis_span span = job.attributes.span;
  EACH_ROW (result) {
    const float *x = FLOATS_IN(0) + first_of(span, result);
    int64_t best = position_of_max(x, span);
    if (threadIdx.x == 0)
      FLOATS_OUT(0)[result] = x[best * span.inner];
  }
}

KERNEL(argmax) {
  axis_span span = job.attributes.span;
  EACH_ROW (result) {
    int64_t best = position_of_max(FLOATS_IN(0) + first_of(span, result), span);
    if (threadIdx.x == 0)
      ((int32_t *)job.outputs[0])[result] = (int32_t)best;
  }
}

KERNEL(max_backward) {
  axis_span span = job.attributes.span;
  EACH_ROW (result) {
    int64_t first = first_of(span, result), best = position_of_max(FLOATS_IN(1) + first, span);
    EACH_COLUMN (i, span.size)
      FLOATS_OUT(0)[first + i * span.inner] = i == best ? FLOATS_IN(0)[result] : 0;
  }
}

struct exponentials {
  float shift;
  double total;
};

/* The maximum skips NaN, which reaches every result through the total anyway. */
INLINED exponentials exponentials_of(const float *x, int64_t size) {
  auto greater = [](float a, float b) { return b > a ? b : a; };
  float shift = -INFINITY;
  EACH_COLUMN (i, size)
    shift = greater(shift, x[i]);
  shift = across_block(shift, greater);
  return {shift, block_sum(size, [=](int64_t i) { return inline_exp(x[i] - shift); })};
}

INLINED float probability(float x, exponentials of) {
  return inline_exp(x - of.shift) / (float)of.total;
}

KERNEL(softmax) {
  int64_t size = job.attributes.span.size;
  EACH_ROW (row) {
    const float *x = FLOATS_IN(0) + row * size;
    exponentials of_x = exponentials_of(x, size);
    EACH_COLUMN (i, size)
      FLOATS_OUT(0)[row * size + i] = probability(x[i], of_x);
  }
}

KERNEL(log_softmax) {
  int64_t size = job.attributes.span.size;
  EACH_ROW (row) {
    const float *x = FLOATS_IN(0) + row * size;
    exponentials of_x = exponentials_of(x, size);
    float log_total = (float)log(of_x.total);
    EACH_COLUMN (i, size)
      FLOATS_OUT(0)[row * size + i] = x[i] - of_x.shift - log_total;
  }
}

KERNEL(softmax_backward) {
  int64_t size = job.attributes.span.size;
  EACH_ROW (row) {
    const float *grad = FLOATS_IN(0) + row * size, *y = FLOATS_IN(1) + row * size;
    float total = (float)block_sum(size, [=](int64_t i) { return (double)grad[i] * y[i]; });
    EACH_COLUMN (i, size)
      FLOATS_OUT(0)[row * size + i] = y[i] * (grad[i] - total);
  }
}

KERNEL(log_softmax_backward) {
  int64_t size = job.attributes.span.size;
  EACH_ROW (row) {
    const float *grad = FLOATS_IN(0) + row * size, *y = FLOATS_IN(1) + row * size;
    float total = (float)block_sum(size, [=](int64_t i) { return grad[i]; });
    EACH_COLUMN (i, size)
      FLOATS_OUT(0)[row * size + i] = grad[i] - inline_exp(y[i]) * total;
  }
}

/* Each row's loss. Their mean is a second launch. */
KERNEL(cross_entropy) {
  int64_t size = job.attributes.span.size;
  EACH_ROW (row) {
    const float *logits = FLOATS_IN(0) + row * size;
    exponentials of_row = exponentials_of(logits, size);
    int32_t label = INDICES_IN(1)[row];
    if (threadIdx.x == 0) {
      float chosen = index_is_valid(job, label, row, size) ? logits[label] : of_row.shift;
      FLOATS_OUT(0)[row] = (float)((double)of_row.shift - chosen + (float)log(of_row.total));
    }
  }
}

KERNEL(cross_entropy_backward) {
  int64_t size = job.attributes.span.size;
  float scale = *FLOATS_IN(0) / (float)job.count;
  EACH_ROW (row) {
    const float *logits = FLOATS_IN(1) + row * size;
    exponentials of_row = exponentials_of(logits, size);
    EACH_COLUMN (i, size) {
      float wanted = i == INDICES_IN(2)[row];
      FLOATS_OUT(0)[row * size + i] = (probability(logits[i], of_row) - wanted) * scale;
    }
  }
}

INLINED moments moments_of(const float *x, int64_t size, double epsilon) {
  double mean = block_sum(size, [=](int64_t i) { return x[i]; }) / (double)size;
  double squares = block_sum(size, [=](int64_t i) { return (x[i] - mean) * (x[i] - mean); });
  return {(float)mean, (float)(1 / sqrt(squares / (double)size + epsilon))};
}

KERNEL(layer_norm) {
  int64_t size = job.attributes.span.size;
  EACH_ROW (row) {
    const float *x = FLOATS_IN(0) + row * size, *gain = FLOATS_IN(1), *bias = FLOATS_IN(2);
    moments of_x = moments_of(x, size, job.scalars[0]);
    EACH_COLUMN (i, size)
      FLOATS_OUT(0)[row * size + i] = normalised(x[i], of_x) * gain[i] + bias[i];
  }
}

KERNEL(layer_norm_backward_input) {
  int64_t size = job.attributes.span.size;
  EACH_ROW (row) {
    const float *grad = FLOATS_IN(0) + row * size, *x = FLOATS_IN(1) + row * size;
    const float *gain = FLOATS_IN(2);
    moments of_x = moments_of(x, size, job.scalars[0]);
    double along_x =
        block_sum(size, [=](int64_t i) { return grad[i] * gain[i] * normalised(x[i], of_x); });
    double total = block_sum(size, [=](int64_t i) { return (double)grad[i] * gain[i]; });
    float slope = (float)(along_x / (double)size), mean = (float)(total / (double)size);
    EACH_COLUMN (i, size) {
      float centred = grad[i] * gain[i] - mean - slope * normalised(x[i], of_x);
      FLOATS_OUT(0)[row * size + i] = centred * of_x.inverse_deviation;
    }
  }
}

/* Each row's part in the gradient. Their sum is a second launch. */
KERNEL(layer_norm_backward_gain) {
  int64_t size = job.attributes.span.size;
  EACH_ROW (row) {
    const float *grad = FLOATS_IN(0) + row * size, *x = FLOATS_IN(1) + row * size;
    moments of_x = moments_of(x, size, job.scalars[0]);
    EACH_COLUMN (i, size)
      FLOATS_OUT(0)[row * size + i] = grad[i] * normalised(x[i], of_x);
  }
}
