/* Convolution as a matrix product. Each output pixel's window is copied into one row of a patch
 * matrix (im2col), a few output lines at a time so that the matrix stays in cache. */
#include "runtime/cpu/gemm.h"
#include "runtime/cpu/kernels.h"

#include <stdlib.h>
#include <string.h>

#define PATCH_FLOATS (64 * 1024)

typedef struct convolution {
  window window;
  int64_t height, width, channels; /* of the input */
  int64_t output_height, output_width, filters;
  int64_t patch_size;
} convolution;

/* Some consecutive output lines, counted through the whole batch. */
typedef struct chunk {
  int64_t first_line, lines, first_pixel, pixels;
  float *patches;
} chunk;

typedef void chunk_fn(const tfc_call *call, const convolution *conv, const chunk *part);

/* Moves the part of each window that lies in one input line: from the line into the patches, or
 * back, adding. `line` is NULL if it is in the padding. */
INLINED void move_line(const convolution *conv, float *restrict line, float *restrict patch,
                       int64_t run, bool to_patches) {
  int64_t line_size = conv->width * conv->channels, step = conv->window.stride * conv->channels;
  int64_t start = -conv->window.padding * conv->channels;
  for (int64_t x = 0; x < conv->output_width; x++, start += step, patch += conv->patch_size) {
    if (line && start >= 0 && start + run <= line_size) {
      if (to_patches)
        memcpy(patch, line + start, run * sizeof *patch);
      else
        for (int64_t i = 0; i < run; i++)
          line[start + i] += patch[i];
      continue;
    }
    int64_t first = start < 0 ? -start : 0, end = smaller(run, line_size - start);
    if (to_patches)
      memset(patch, 0, run * sizeof *patch);
    for (int64_t i = first; line && i < end; i++)
      if (to_patches)
        patch[i] = line[start + i];
      else
        line[start + i] += patch[i];
  }
}

INLINED void move_patches(const convolution *conv, float *images, const chunk *part,
                          bool to_patches) {
  int64_t run = conv->window.columns * conv->channels;
  for (int64_t i = 0; i < part->lines; i++) {
    int64_t image = (part->first_line + i) / conv->output_height;
    int64_t top = (part->first_line + i) % conv->output_height * conv->window.stride;
    for (int64_t row = 0; row < conv->window.rows; row++) {
      int64_t y = top + row - conv->window.padding;
      float *line = y >= 0 && y < conv->height
                        ? images + (image * conv->height + y) * conv->width * conv->channels
                        : NULL;
      float *patch = part->patches + i * conv->output_width * conv->patch_size + row * run;
      /* On one-channel images a run is so short that calling memcpy would cost more than it. */
      if (run == 3)
        move_line(conv, line, patch, 3, to_patches);
      else if (run == 5)
        move_line(conv, line, patch, 5, to_patches);
      else
        move_line(conv, line, patch, run, to_patches);
    }
  }
}

VECTORISED static void gather_patches(const convolution *conv, float *images, const chunk *part) {
  move_patches(conv, images, part, true);
}

VECTORISED static void scatter_patches(const convolution *conv, float *images, const chunk *part) {
  move_patches(conv, images, part, false);
}

static tfc_status for_each_chunk(const tfc_call *call, const tfc_operand *images,
                                 const tfc_operand *features, chunk_fn *process) {
  window w = attributes_of(call)->window;
  convolution conv = {.window = w,
                      .height = images->shape[1],
                      .width = images->shape[2],
                      .channels = images->shape[3],
                      .output_height = features->shape[1],
                      .output_width = features->shape[2],
                      .filters = features->shape[3],
                      .patch_size = w.rows * w.columns * images->shape[3]};
  int64_t total_lines = features->shape[0] * conv.output_height;
  int64_t line_floats = conv.output_width * conv.patch_size;
  int64_t lines_at_once = PATCH_FLOATS / line_floats + 1;
  size_t bytes = (size_t)(lines_at_once * line_floats) * sizeof(float);
  chunk part = {.patches = malloc(bytes)};
  if (!part.patches)
    return backend_fail(TFC_ERROR_OUT_OF_MEMORY, "out of memory for %zu bytes of patches", bytes);
  for (; part.first_line < total_lines; part.first_line += lines_at_once) {
    part.lines = smaller(lines_at_once, total_lines - part.first_line);
    part.first_pixel = part.first_line * conv.output_width;
    part.pixels = part.lines * conv.output_width;
    process(call, &conv, &part);
  }
  free(part.patches);
  return TFC_OK;
}

static float *features_of(const tfc_operand *features, const convolution *conv, const chunk *part) {
  return (float *)features->data + part->first_pixel * conv->filters;
}

/* Doubles the filled part each time, so that the copies are long. */
static void repeat_row(float *rows, const float *row, int64_t width, int64_t count) {
  memcpy(rows, row, width * sizeof *row);
  for (int64_t done = 1; done < count; done *= 2)
    memcpy(rows + done * width, rows, smaller(done, count - done) * width * sizeof *row);
}

static void forward_chunk(const tfc_call *call, const convolution *conv, const chunk *part) {
  float *features = features_of(&call->outputs[0], conv, part);
  gather_patches(conv, call->inputs[0].data, part);
  repeat_row(features, call->inputs[2].data, conv->filters, part->pixels);
  gemm(part->pixels, conv->filters, conv->patch_size,
       (gemm_operand){part->patches, conv->patch_size, false},
       (gemm_operand){call->inputs[1].data, conv->filters, false}, features, true);
}

static void input_gradient_chunk(const tfc_call *call, const convolution *conv, const chunk *part) {
  gemm(part->pixels, conv->patch_size, conv->filters,
       (gemm_operand){features_of(&call->inputs[0], conv, part), conv->filters, false},
       (gemm_operand){call->inputs[1].data, conv->filters, true}, part->patches, false);
  scatter_patches(conv, call->outputs[0].data, part);
}

static void weight_gradient_chunk(const tfc_call *call, const convolution *conv,
                                  const chunk *part) {
  gather_patches(conv, call->inputs[1].data, part);
  gemm(conv->patch_size, conv->filters, part->pixels,
       (gemm_operand){part->patches, conv->patch_size, true},
       (gemm_operand){features_of(&call->inputs[0], conv, part), conv->filters, false},
       call->outputs[0].data, true);
}

tfc_status cpu_conv2d(const tfc_call *call) {
  return for_each_chunk(call, &call->inputs[0], &call->outputs[0], forward_chunk);
}

tfc_status cpu_conv2d_backward_input(const tfc_call *call) {
  zeroed_output(call);
  return for_each_chunk(call, &call->outputs[0], &call->inputs[0], input_gradient_chunk);
}

tfc_status cpu_conv2d_backward_weight(const tfc_call *call) {
  zeroed_output(call);
  return for_each_chunk(call, &call->inputs[1], &call->inputs[0], weight_gradient_chunk);
}
