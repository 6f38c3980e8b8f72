/* Pooling. The innermost loops run over a few channels, which are adjacent in memory. */
#include "runtime/cpu/maths.h"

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

INLINED tfc_status for_each_tile(const tfc_call *call, const tfc_operand *images,
                                 const tfc_operand *pooled, tile_fn *process) {
  window w = attributes_of(call)->window;
  int64_t channels = images->shape[3], height = images->shape[1];
  int64_t lines = pooled->shape[0] * pooled->shape[1], width = pooled->shape[2];
  tile at = {.size = w.rows, .line_pitch = images->shape[2] * channels, .pixel_pitch = channels};
  for (int64_t line = 0; line < lines; line++) {
    int64_t top = line / pooled->shape[1] * height + line % pooled->shape[1] * w.stride;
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
  return TFC_OK;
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
  float share[LANES], area = (float)(at->size * at->size);
  FOR_EACH_CHANNEL(channels) {
    share[c] = input(call, 0)[at->pooled + c] / area;
  }
  FOR_EACH_PIXEL(at) {
    FOR_EACH_CHANNEL(channels) {
      output(call)[pixel + c] += share[c];
    }
  }
}

VECTORISED_KERNEL(max_pool2d) {
  return for_each_tile(call, &call->inputs[0], &call->outputs[0], max_tile);
}

VECTORISED_KERNEL(max_pool2d_backward) {
  zeroed_output(call);
  return for_each_tile(call, &call->outputs[0], &call->inputs[0], max_gradient_tile);
}

VECTORISED_KERNEL(avg_pool2d) {
  return for_each_tile(call, &call->inputs[0], &call->outputs[0], average_tile);
}

VECTORISED_KERNEL(avg_pool2d_backward) {
  zeroed_output(call);
  return for_each_tile(call, &call->outputs[0], &call->inputs[0], average_gradient_tile);
}
