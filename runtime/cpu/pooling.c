/* Pooling. The innermost loops run over a few channels, which are adjacent in memory. */
#include "runtime/cpu/maths.h"

/* One window, over at most LANES channels. Offsets are in elements. */
typedef struct tile {
  int64_t corner, pooled; /* offsets into the images and into the pooled images */
  int64_t size, line_pitch, pixel_pitch;
} tile;

typedef struct pool_arrays {
  const float *inputs[3];
  float *output;
} pool_arrays;

typedef void tile_fn(const pool_arrays *arrays, const tile *at, int64_t channels);

INLINED tfc_status for_each_tile(const tfc_call *call, const tfc_operand *images,
                                 const tfc_operand *pooled, tile_fn *process) {
  pool_arrays arrays = {.output = call->outputs[0].data};
  for (uint32_t i = 0; i < call->input_count; i++)
    arrays.inputs[i] = call->inputs[i].data;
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
          process(&arrays, &at, LANES);
        else
          process(&arrays, &at, channels - first);
      }
  }
  return TFC_OK;
}

/* Repeats a statement with `pixel` at the offset of each pixel of the window. */
#define FOR_EACH_PIXEL(at)                                                                         \
  for (int64_t row = 0; row < (at)->size; row++)                                                   \
    for (int64_t column = 0, pixel = (at)->corner + row * (at)->line_pitch; column < (at)->size;   \
         column++, pixel += (at)->pixel_pitch)

/* GCC would unroll so short a loop before it tries to vectorise it, and then fail to. */
#define FOR_EACH_CHANNEL(channels) _Pragma("GCC unroll 1") for (int64_t c = 0; c < (channels); c++)

INLINED void max_tile(const pool_arrays *arrays, const tile *at, int64_t channels) {
  const float *x = arrays->inputs[0];
  float best[LANES];
  memcpy(best, x + at->corner, channels * sizeof *best);
  FOR_EACH_PIXEL(at) {
    FOR_EACH_CHANNEL(channels) {
      best[c] = greater_or_nan(x[pixel + c], best[c]);
    }
  }
  memcpy(arrays->output + at->pooled, best, channels * sizeof *best);
}

/* The first pixel that holds the maximum takes the gradient, and leaves 0 for the others. */
INLINED void max_gradient_tile(const pool_arrays *arrays, const tile *at, int64_t channels) {
  float unclaimed[LANES], best[LANES], x[LANES];
  memcpy(unclaimed, arrays->inputs[0] + at->pooled, channels * sizeof *unclaimed);
  memcpy(best, arrays->inputs[2] + at->pooled, channels * sizeof *best);
  FOR_EACH_PIXEL(at) {
    float *x_grad = arrays->output + pixel;
    memcpy(x, arrays->inputs[1] + pixel, channels * sizeof *x);
    FOR_EACH_CHANNEL(channels) {
      bool is_max = (x[c] == best[c]) | (x[c] != x[c]);
      float grad = unclaimed[c];
      x_grad[c] += is_max ? grad : 0;
      unclaimed[c] = is_max ? 0 : grad;
    }
  }
}

INLINED void average_tile(const pool_arrays *arrays, const tile *at, int64_t channels) {
  float total[LANES] = {0}, area = (float)(at->size * at->size);
  FOR_EACH_PIXEL(at) {
    FOR_EACH_CHANNEL(channels) {
      total[c] += arrays->inputs[0][pixel + c];
    }
  }
  FOR_EACH_CHANNEL(channels) {
    arrays->output[at->pooled + c] = total[c] / area;
  }
}

INLINED void average_gradient_tile(const pool_arrays *arrays, const tile *at, int64_t channels) {
  float share[LANES], area = (float)(at->size * at->size);
  FOR_EACH_CHANNEL(channels) {
    share[c] = arrays->inputs[0][at->pooled + c] / area;
  }
  FOR_EACH_PIXEL(at) {
    FOR_EACH_CHANNEL(channels) {
      arrays->output[pixel + c] += share[c];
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
