/* Kernels that slide a window over NHWC images. Backward ones gather, so that no two threads add
 * to one element. */
#include "runtime/cuda/threads.cuh"

struct pixel {
  int64_t image, y, x, channel;
};

INLINED pixel pixel_at(int64_t i, int64_t height, int64_t width, int64_t channels) {
  return {i / channels / width / height, i / channels / width % height, i / channels % width,
          i % channels};
}

/* Of a pixel of the window that makes the feature `at`; -1 if it is in the padding. */
INLINED int64_t offset_in_window(const kernel_arguments &job, pixel at, int64_t row,
                                 int64_t column) {
  window w = job.attributes.window;
  image_sizes sizes = job.extra.images;
  int64_t y = at.y * w.stride + row - w.padding, x = at.x * w.stride + column - w.padding;
  if (y < 0 || y >= sizes.height || x < 0 || x >= sizes.width)
    return -1;
  return ((at.image * sizes.height + y) * sizes.width + x) * sizes.channels + at.channel;
}

/* Adds up `term(feature, its number among the output pixels, row, column)` over the windows that
 * hold element `i` of the images. */
template <class Term>
INLINED float over_windows(const kernel_arguments &job, int64_t i, Term term) {
  window w = job.attributes.window;
  image_sizes sizes = job.extra.images;
  pixel at = pixel_at(i, sizes.height, sizes.width, sizes.channels);
  int64_t y = at.y + w.padding, x = at.x + w.padding;
  float total = 0;
  for (int64_t row = y % w.stride; row < w.rows && row <= y; row += w.stride)
    for (int64_t column = x % w.stride; column < w.columns && column <= x; column += w.stride) {
      pixel feature = {at.image, (y - row) / w.stride, (x - column) / w.stride, at.channel};
      int64_t line = at.image * sizes.output_height + feature.y;
      if (feature.y < sizes.output_height && feature.x < sizes.output_width)
        total += term(feature, line * sizes.output_width + feature.x, row, column);
    }
  return total;
}

/* Copies each output pixel's window into one row of a matrix (im2col). */
KERNEL(gather_patches) {
  window w = job.attributes.window;
  image_sizes sizes = job.extra.images;
  EACH_ITEM (i) {
    pixel in_patch = pixel_at(i, w.rows, w.columns, sizes.channels);
    pixel feature = pixel_at(in_patch.image, sizes.output_height, sizes.output_width, 1);
    feature.channel = in_patch.channel;
    int64_t offset = offset_in_window(job, feature, in_patch.y, in_patch.x);
    FLOATS_OUT(0)[i] = offset < 0 ? 0 : FLOATS_IN(0)[offset];
  }
}

KERNEL(scatter_patches) {
  window w = job.attributes.window;
  int64_t channels = job.extra.images.channels;
  const float *patches = FLOATS_IN(0);
  auto term = [=](pixel feature, int64_t patch, int64_t row, int64_t column) {
    return patches[((patch * w.rows + row) * w.columns + column) * channels + feature.channel];
  };
  EACH_ITEM (i)
    FLOATS_OUT(0)[i] = over_windows(job, i, term);
}

template <class Combine>
INLINED void pool(const kernel_arguments &job, float start, float divisor, Combine combine) {
  window w = job.attributes.window;
  image_sizes sizes = job.extra.images;
  EACH_ITEM (i) {
    pixel feature = pixel_at(i, sizes.output_height, sizes.output_width, sizes.channels);
    float result = start;
    for (int64_t place = 0; place < w.rows * w.columns; place++) {
      int64_t offset = offset_in_window(job, feature, place / w.columns, place % w.columns);
      result = combine(FLOATS_IN(0)[offset], result);
    }
    FLOATS_OUT(0)[i] = result / divisor;
  }
}

INLINED float area_of(window w) {
  return (float)(w.rows * w.columns);
}

KERNEL(max_pool2d) {
  pool(job, -INFINITY, 1, [](float a, float b) { return greater_or_nan(a, b); });
}

KERNEL(avg_pool2d) {
  pool(job, 0, area_of(job.attributes.window), [](float a, float b) { return a + b; });
}

/* The first pixel that holds the maximum takes the gradient. */
KERNEL(max_pool2d_backward) {
  int64_t columns = job.attributes.window.columns, channels = job.extra.images.channels;
  auto term = [&](pixel feature, int64_t number, int64_t row, int64_t column) {
    int64_t pooled = number * channels + feature.channel;
    for (int64_t place = 0; place <= row * columns + column; place++) {
      float x = FLOATS_IN(1)[offset_in_window(job, feature, place / columns, place % columns)];
      if (x == FLOATS_IN(2)[pooled] || x != x)
        return place == row * columns + column ? FLOATS_IN(0)[pooled] : 0.f;
    }
    return 0.f;
  };
  EACH_ITEM (i)
    FLOATS_OUT(0)[i] = over_windows(job, i, term);
}

KERNEL(avg_pool2d_backward) {
  auto term = [&](pixel feature, int64_t number, int64_t, int64_t) {
    return FLOATS_IN(0)[number * job.extra.images.channels + feature.channel] /
           area_of(job.attributes.window);
  };
  EACH_ITEM (i)
    FLOATS_OUT(0)[i] = over_windows(job, i, term);
}
