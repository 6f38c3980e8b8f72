/* Pooling. The innermost loops run over a few channels, which are adjacent in memory. */
#include "runtime/cpu/blas_threads.h"
#include "runtime/cpu/maths.h"

#include <string.h>

/* One window, over at most LANES channels. Offsets are in elements. */
typedef struct tile {
  int64_t corner, pooled; /* offsets into the images and into the pooled images */
  int64_t size, line_pitch, pixel_pitch;
} tile;

INLINED const float *input(const tfc_call *call, int index) {
  return call->inputs[index].data;
}

INLINED float *output(const tfc_call *call) {
  return call->outputs[0].data;
}

typedef void tile_fn(const tfc_call *call, const tile *at, int64_t channels);

INLINED void for_each_tile(const tfc_call *call, const tfc_operand *images,
                           const tfc_operand *pooled, int64_t image, tile_fn *process) {
  window w = attributes_of(call)->window;
  int64_t channels = images->shape[3], height = images->shape[1];
  int64_t lines = pooled->shape[1], width = pooled->shape[2];
  tile at = {.size = w.rows, .line_pitch = images->shape[2] * channels, .pixel_pitch = channels};
  for (int64_t line = image * lines; line < (image + 1) * lines; line++) {
    int64_t top = image * height + line % lines * w.stride;
    for (int64_t x = 0; x < width; x++)
      for (int64_t first = 0; first < channels; first += LANES) {
        at.corner = top * at.line_pitch + x * w.stride * channels + first;
        at.pooled = (line * width + x) * channels + first;
        if (channels - first >= LANES)
          process(call, &at, LANES);
        else
          process(call, &at, channels - first);
      }
  }
}

/* Repeats a statement with `pixel` at the offset of each pixel of the window. */
#define FOR_EACH_PIXEL(at)                                                                         \
  for (int64_t row = 0; row < (at)->size; row++)                                                   \
    for (int64_t column = 0, pixel = (at)->corner + row * (at)->line_pitch; column < (at)->size;   \
         column++, pixel += (at)->pixel_pitch)

/* Tells GCC that the arrays do not overlap, and to vectorise the loop rather than unroll it. */
#ifdef __clang__
#define AS_ONE_VECTOR
#else
#define AS_ONE_VECTOR _Pragma("GCC ivdep") _Pragma("GCC unroll 1")
#endif
#define FOR_EACH_CHANNEL(channels) AS_ONE_VECTOR for (int64_t c = 0; c < (channels); c++)

INLINED void max_tile(const tfc_call *call, const tile *at, int64_t channels) {
  float *best = output(call) + at->pooled;
  FOR_EACH_CHANNEL(channels) {
    best[c] = -INFINITY;
  }
  FOR_EACH_PIXEL(at) {
    FOR_EACH_CHANNEL(channels) {
      best[c] = greater_or_nan(input(call, 0)[pixel + c], best[c]);
    }
  }
}

/* The first pixel that holds the maximum takes the gradient, and leaves 0 for the others. */
INLINED void max_gradient_tile(const tfc_call *call, const tile *at, int64_t channels) {
  const float *best = input(call, 2) + at->pooled;
  float unclaimed[LANES];
  FOR_EACH_CHANNEL(channels) {
    unclaimed[c] = input(call, 0)[at->pooled + c];
  }
  FOR_EACH_PIXEL(at) {
    FOR_EACH_CHANNEL(channels) {
      float x = input(call, 1)[pixel + c], grad = unclaimed[c];
      uint32_t claim = -(uint32_t)((x == best[c]) | (x != x));
      output(call)[pixel + c] += float_of_bits(bits_of_float(grad) & claim);
      unclaimed[c] = float_of_bits(bits_of_float(grad) & ~claim);
    }
  }
}

INLINED void average_tile(const tfc_call *call, const tile *at, int64_t channels) {
  float total[LANES] = {0}, area = (float)(at->size * at->size);
  FOR_EACH_PIXEL(at) {
    FOR_EACH_CHANNEL(channels) {
      total[c] += input(call, 0)[pixel + c];
    }
  }
  FOR_EACH_CHANNEL(channels) {
    output(call)[at->pooled + c] = total[c] / area;
  }
}

INLINED void average_gradient_tile(const tfc_call *call, const tile *at, int64_t channels) {
  float each[LANES], area = (float)(at->size * at->size);
  FOR_EACH_CHANNEL(channels) {
    each[c] = input(call, 0)[at->pooled + c] / area;
  }
  FOR_EACH_PIXEL(at) {
    FOR_EACH_CHANNEL(channels) {
      output(call)[pixel + c] += each[c];
    }
  }
}

INLINED void forward(const tfc_call *call, share images, tile_fn *process) {
  for (int64_t image = images.first; image < images.end; image++)
    for_each_tile(call, &call->inputs[0], &call->outputs[0], image, process);
}

/* Each image is zeroed just before its gradients are added, while it stays in the cache. */
INLINED void backward(const tfc_call *call, share images, tile_fn *process) {
  const int64_t *shape = call->outputs[0].shape, size = shape[1] * shape[2] * shape[3];
  for (int64_t image = images.first; image < images.end; image++) {
    memset(output(call) + image * size, 0, size * sizeof(float));
    for_each_tile(call, &call->outputs[0], &call->inputs[0], image, process);
  }
}

#define POOLING_KERNEL(name, pass, process)                                                        \
  VECTORISED static void name##_share(const void *call, share images) {                            \
    pass(call, images, process);                                                                   \
  }                                                                                                \
  tfc_status cpu_##name(const tfc_call *call) {                                                    \
    int64_t images = call->outputs[0].shape[0];                                                    \
    int64_t work = count_of(&call->inputs[0]) + count_of(&call->outputs[0]);                       \
    run_shares(shares_for(images, work), images, name##_share, call);                              \
    return TFC_OK;                                                                                 \
  }

POOLING_KERNEL(max_pool2d, forward, max_tile)
POOLING_KERNEL(max_pool2d_backward, backward, max_gradient_tile)
POOLING_KERNEL(avg_pool2d, forward, average_tile)
POOLING_KERNEL(avg_pool2d_backward, backward, average_gradient_tile)
