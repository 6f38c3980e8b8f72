/* Convolution as a matrix product. Each output pixel's window is copied into one row of a patch
 * matrix (im2col), a few output lines at a time so that the matrix stays in cache. With
 * small weights each thread takes some of the images; with large ones OpenBLAS splits each product.
 */
#include "runtime/cpu/blas_threads.h"
#include "runtime/cpu/kernels.h"
#include "runtime/cpu/thin_product.h"

#include <stdlib.h>
#include <string.h>

#define PATCH_FLOATS (64 * 1024)
#define THIN_PATCH_FLOATS (6 * 1024)
#define RUN_UNIT 16 /* so few floats are copied with no call */
#define MOST_THIN_WEIGHTS (64 * 1024)

typedef struct convolution convolution;

/* Some consecutive output lines, counted through the whole batch. */
typedef struct chunk {
  int64_t first_line, lines, first_pixel, pixels;
  float *patches;
  float *sums; /* of the weight's gradient, over this thread's images */
} chunk;

typedef void chunk_fn(const convolution *conv, const chunk *part);

struct convolution {
  const tfc_call *call;
  window window;
  int64_t images, height, width, channels; /* of the input */
  int64_t output_height, output_width, filters;
  int64_t patch_size, weights;

  __typeof__(gemm) *multiply;
  gemm_operand turned_weight; /* [filters, patch_size] */
  chunk_fn *process;
  int shares;
  int64_t lines_at_once, patch_floats;
  float *scratch; /* room for the weights and then the patches, for each share */
};

/* Moves the part of each window that lies in one input line: from the line into the patches, or
 * back, adding. `line` is NULL if it is in the padding. */
INLINED void move_line(const convolution *conv, float *restrict line, float *restrict patch,
                       int64_t run, bool to_patches) {
  int64_t line_size = conv->width * conv->channels, step = conv->window.stride * conv->channels;
  int64_t start = -conv->window.padding * conv->channels;
  for (int64_t x = 0; x < conv->output_width; x++, start += step, patch += conv->patch_size) {
    if (line && start >= 0 && start + run <= line_size) {
      if (to_patches && run % RUN_UNIT == 0)
        for (int64_t i = 0; i < run; i += RUN_UNIT)
          memcpy(patch + i, line + start + i, RUN_UNIT * sizeof *patch);
      else if (to_patches)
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

static convolution plan(const tfc_call *call, const tfc_operand *images,
                        const tfc_operand *features, bool yields_patches) {
  window w = attributes_of(call)->window;
  convolution conv = {.call = call,
                      .window = w,
                      .images = images->shape[0],
                      .height = images->shape[1],
                      .width = images->shape[2],
                      .channels = images->shape[3],
                      .output_height = features->shape[1],
                      .output_width = features->shape[2],
                      .filters = features->shape[3],
                      .patch_size = w.rows * w.columns * images->shape[3]};
  conv.weights = conv.patch_size * conv.filters;
  bool is_thin = conv.weights <= MOST_THIN_WEIGHTS &&
                 thin_product_serves(yields_patches ? conv.patch_size : conv.filters);
  int64_t line_floats = conv.output_width * conv.patch_size;
  conv.multiply = is_thin ? thin_product : gemm;
  conv.shares = is_thin ? shares_for(conv.images, count_of(features) * conv.patch_size / 8) : 1;
  conv.lines_at_once = (is_thin ? THIN_PATCH_FLOATS : PATCH_FLOATS) / line_floats + 1;
  conv.patch_floats = conv.lines_at_once * line_floats;
  return conv;
}

static int64_t room_for_weights(const convolution *conv) {
  return conv->multiply == thin_product ? conv->weights : 0;
}

static float *scratch_of(const convolution *conv, int share_index) {
  return conv->scratch + share_index * (room_for_weights(conv) + conv->patch_floats);
}

static tfc_status allocate_scratch(convolution *conv) {
  size_t bytes = conv->shares * (room_for_weights(conv) + conv->patch_floats) * sizeof(float);
  return (conv->scratch = malloc(bytes))
             ? TFC_OK
             : backend_fail(TFC_ERROR_OUT_OF_MEMORY, "out of memory for %zu bytes of patches",
                            bytes);
}

static void process_images(const void *task, share images) {
  const convolution *conv = task;
  float *scratch = scratch_of(conv, images.index);
  chunk part = {.first_line = images.first * conv->output_height,
                .patches = scratch + room_for_weights(conv),
                .sums = images.index ? scratch : conv->call->outputs[0].data};
  for (int64_t end = images.end * conv->output_height; part.first_line < end;
       part.first_line += conv->lines_at_once) {
    part.lines = smaller(conv->lines_at_once, end - part.first_line);
    part.first_pixel = part.first_line * conv->output_width;
    part.pixels = part.lines * conv->output_width;
    conv->process(conv, &part);
  }
}

static void for_each_chunk(convolution *conv, chunk_fn *process) {
  conv->process = process;
  run_shares(conv->shares, conv->images, process_images, conv);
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

static void forward_chunk(const convolution *conv, const chunk *part) {
  const tfc_call *call = conv->call;
  float *features = features_of(&call->outputs[0], conv, part);
  gather_patches(conv, call->inputs[0].data, part);
  repeat_row(features, call->inputs[2].data, conv->filters, part->pixels);
  conv->multiply(part->pixels, conv->filters, conv->patch_size,
                 (gemm_operand){part->patches, conv->patch_size, false},
                 (gemm_operand){call->inputs[1].data, conv->filters, false}, features, true);
}

static void input_gradient_chunk(const convolution *conv, const chunk *part) {
  conv->multiply(
      part->pixels, conv->patch_size, conv->filters,
      (gemm_operand){features_of(&conv->call->inputs[0], conv, part), conv->filters, false},
      conv->turned_weight, part->patches, false);
  scatter_patches(conv, conv->call->outputs[0].data, part);
}

static void weight_gradient_chunk(const convolution *conv, const chunk *part) {
  gather_patches(conv, conv->call->inputs[1].data, part);
  conv->multiply(
      conv->patch_size, conv->filters, part->pixels,
      (gemm_operand){part->patches, conv->patch_size, true},
      (gemm_operand){features_of(&conv->call->inputs[0], conv, part), conv->filters, false},
      part->sums, true);
}

tfc_status cpu_conv2d(const tfc_call *call) {
  convolution conv = plan(call, &call->inputs[0], &call->outputs[0], false);
  tfc_status status = allocate_scratch(&conv);
  if (status != TFC_OK)
    return status;
  for_each_chunk(&conv, forward_chunk);
  free(conv.scratch);
  return TFC_OK;
}

static gemm_operand turn_weight(const convolution *conv, const float *weight) {
  if (conv->multiply == gemm)
    return (gemm_operand){weight, conv->filters, true};
  float *turned = scratch_of(conv, 0);
  for (int64_t filter = 0; filter < conv->filters; filter++)
    for (int64_t i = 0; i < conv->patch_size; i++)
      turned[filter * conv->patch_size + i] = weight[i * conv->filters + filter];
  return (gemm_operand){turned, conv->patch_size, false};
}

tfc_status cpu_conv2d_backward_input(const tfc_call *call) {
  convolution conv = plan(call, &call->outputs[0], &call->inputs[0], true);
  tfc_status status = allocate_scratch(&conv);
  if (status != TFC_OK)
    return status;
  zeroed_output(call);
  conv.turned_weight = turn_weight(&conv, call->inputs[1].data);
  for_each_chunk(&conv, input_gradient_chunk);
  free(conv.scratch);
  return TFC_OK;
}

tfc_status cpu_conv2d_backward_weight(const tfc_call *call) {
  convolution conv = plan(call, &call->inputs[1], &call->inputs[0], false);
  tfc_status status = allocate_scratch(&conv);
  if (status != TFC_OK)
    return status;
  float *total = zeroed_output(call);
  for (int i = 1; i < conv.shares; i++)
    memset(scratch_of(&conv, i), 0, conv.weights * sizeof *total);
  for_each_chunk(&conv, weight_gradient_chunk);
  for (int i = 1; i < conv.shares; i++) {
    const float *sums = scratch_of(&conv, i);
    for (int64_t j = 0; j < conv.weights; j++)
      total[j] += sums[j];
  }
  free(conv.scratch);
  return TFC_OK;
}
